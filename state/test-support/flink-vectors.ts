import { readFileSync } from 'node:fs'
import { aggregatingState, listState, mapState, reducingState, valueState } from '../../core/api/state-descriptors.ts'

// Recorded from Apache Flink 2.2.0.
export const CASES = readFileSync(new URL('fixtures/keyed-state.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))

export function createDescriptors(ttl) {
  const options = ttl ? { ttl: { duration: ttl.ms, updateType: ttl.updateType } } : {}
  const twiceTheSum = { createAccumulator: () => 0, add: (n, sum) => sum + n, getResult: (sum) => 2 * sum }
  return {
    value: valueState(options),
    list: listState(options),
    map: mapState(options),
    reducing: reducingState((a, b) => a + b, options),
    aggregating: aggregatingState(twiceTheSum, options),
  }
}

/** Makes a step's call, and returns the step with the actual result instead of Flink's. */
export function answer(step, state) {
  const [name, method] = step.call.split('.')
  const returned = state[name][method](...step.args)
  const result = method === 'entries' ? Object.fromEntries(returned) : (returned ?? null)
  return 'result' in step ? { ...step, result } : step
}
