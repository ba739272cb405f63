import { inspect } from 'node:util'
import { MillraceError } from '../util/errors.ts'

const MAX_NAME_LENGTH = 200

/** Throws unless `name` is a valid id or name. `label` names the argument in the error. */
export function checkName(name: unknown, label: string): void {
  if (typeof name === 'string' && name.trim() !== '' && name.length <= MAX_NAME_LENGTH) return
  throw new MillraceError(
    'INVALID_JOB',
    `${label} must be a name of 1 to ${MAX_NAME_LENGTH} characters, not ${inspect(name, { depth: 0, maxStringLength: 40 })}`,
  )
}

/** Throws unless `value` is a function. `label` names the argument in the error. */
export function checkFunction(value: unknown, label: string): void {
  if (typeof value === 'function') return
  throw new MillraceError(
    'INVALID_JOB',
    `${label} must be a function, but is ${value === undefined ? 'missing' : typeof value}`,
  )
}
