import { checkName } from '../graph/checks.ts'
import type { SideOutput } from './side-output.ts'

/** A side output for late records, or `'drop'` to count and discard them. */
export type LateData<T> = SideOutput<T> | 'drop'

/** The resolved `lateData` option. */
export interface LatePolicy {
  /** The name of the side output. */
  readonly tag: string | undefined
  readonly drops: boolean
}

/** `owner` names the operator in errors. */
export function resolveLatePolicy(lateData: LateData<unknown> | undefined, owner: string): LatePolicy {
  if (lateData === undefined || lateData === 'drop') return { tag: undefined, drops: lateData === 'drop' }
  checkName(lateData?.name, `${owner}: lateData is 'drop' or comes from sideOutput(name), whose name`)
  return { tag: lateData.name, drops: false }
}
