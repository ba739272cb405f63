import type { Key, ReadonlyMapState } from '../../core/spi/state.ts'
import { encodeValue } from '../../state/codec/index.ts'
import type { KeyStates } from '../../state/keyed/read-state.ts'
import { formatPreview } from './preview.ts'
import type { OperatorInstance } from './operator-instance.ts'

/**
 * What the dashboard reads from a running subtask: broadcast state (`rules`), recent sink output, or the state of
 * `keys`. `state` is the request of `getState`, whose result has `encodedStates`.
 */
export type InspectionRequest =
  | { readonly at: 'output' }
  | { readonly at: 'rules'; readonly search?: string }
  | { readonly at: 'keys'; readonly keys: readonly Key[] }
  | { readonly at: 'state'; readonly operatorId: string; readonly key: Key }

/** One broadcast state entry, output record or keyed state value, as text. */
export interface InspectionResult {
  readonly subtask: number
  /** The operator's name. `step` and `outOf` are field names in the dashboard's JSON. */
  readonly step: string
  readonly state?: string
  readonly key?: string
  readonly value: string
  /** When a record was written. */
  readonly time?: number
  /** The number of entries in the broadcast state that match the search. */
  readonly outOf?: number
  /** All states of one key, in the state encoding. */
  readonly encodedStates?: Uint8Array
}

const MAX_BROADCAST_ENTRIES = 100
/** In a larger broadcast state only the keys are searched, since formatting each value would delay records. */
const MAX_SEARCHED_VALUES = 10_000

type InspectedValue = Omit<InspectionResult, 'subtask' | 'step'>

export async function inspectOperator(
  instance: OperatorInstance,
  request: InspectionRequest,
  subtask: number,
): Promise<InspectionResult[]> {
  if (request.at === 'state') {
    if (instance.node.id !== request.operatorId) return []
    const states = await readKeyStates(instance, request.key)
    return [{ subtask, step: instance.node.name, value: '', encodedStates: states && encodeValue(states) }]
  }
  const values: InspectedValue[] =
    request.at === 'keys'
      ? await inspectKeyedState(instance, request.keys)
      : request.at === 'rules'
        ? inspectBroadcastState(instance, request.search ?? '')
        : (instance.recentOutput?.records ?? [])
  return values.map((value) => ({ ...value, subtask, step: instance.node.name }))
}

/** Returns the entries that contain `search`, ignoring case, with the most recently added first. */
function inspectBroadcastState({ operatorStates }: OperatorInstance, search: string): InspectedValue[] {
  const lowerCaseSearch = search.toLowerCase()
  const containsSearch = (value: unknown): boolean =>
    (typeof value === 'string' ? value : formatPreview(value)).toLowerCase().includes(lowerCaseSearch)
  return Object.entries(operatorStates.readonlyBroadcast).flatMap(([state, handle]) => {
    const broadcastState = handle as ReadonlyMapState<unknown, unknown>
    const allKeys = broadcastState.keys()
    const searchesValues = allKeys.length <= MAX_SEARCHED_VALUES
    const isMatch = (key: unknown): boolean =>
      containsSearch(key) || (searchesValues && containsSearch(broadcastState.get(key)))
    const keys = search === '' ? allKeys : allKeys.filter(isMatch)
    return keys
      .slice(-MAX_BROADCAST_ENTRIES)
      .reverse()
      .map((key) => ({
        state,
        key: formatPreview(key),
        value: formatPreview(broadcastState.get(key)),
        outOf: keys.length,
      }))
  })
}

function readKeyStates({ code, keyedState }: OperatorInstance, key: Key): Promise<KeyStates | undefined> | undefined {
  code?.flushToState?.()
  return keyedState?.peek(key)
}

async function inspectKeyedState(instance: OperatorInstance, keys: readonly Key[]): Promise<InspectedValue[]> {
  const values: InspectedValue[] = []
  for (const key of keys) {
    for (const [state, value] of Object.entries((await readKeyStates(instance, key)) ?? {})) {
      values.push({ state, key: formatPreview(key), value: formatPreview(value) })
    }
  }
  return values
}
