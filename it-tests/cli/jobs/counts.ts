// Counts keys of all three types. FAILURE_MODE selects a failure.
import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob, mapState, valueState, type Key } from 'millrace'
import { iterableSource } from 'millrace/io'

const { FAILURE_MODE } = process.env

async function* keys(): AsyncGenerator<Key> {
  yield* ['a', 1, '1', '1', 1n, 1n, 1n]
  if (FAILURE_MODE === 'rejection') void Promise.reject(new Error('left unhandled'))
  while (FAILURE_MODE?.startsWith('endless') || FAILURE_MODE === 'rejection') yield sleep(5, 'more')
}

export default defineJob('counts', (env) => {
  if (FAILURE_MODE === 'build') throw new TypeError('no dataflow')
  env
    .fromSource('keys', iterableSource(keys))
    .keyBy((key) => key)
    .process('count', {
      state: { count: valueState<number>(), seen: mapState<string, Date>() },
      close: () => (FAILURE_MODE === 'endless-close' ? sleep(600_000) : undefined),
      processElement(key, { state }, out) {
        if (FAILURE_MODE === 'handler') throw new RangeError('no counting')
        if (FAILURE_MODE === 'exit') process.exit(0)
        state.count.update((state.count.value() ?? 0) + 1)
        if (key === 'a') state.seen.put('first', new Date(0))
        out.collect(`${typeof key} ${key} ${state.count.value()}`)
      },
    })
    .print()
})
