import { createHash } from 'node:crypto'
import { defineJob, valueState, type Collector } from 'millrace'
import { createReadingSource, createSink, settings } from './topics.ts'

const { name, size } = settings

/** A string of `size` characters that depends on both arguments, and has no repeats for a codec to compress. */
function createValue(key: string, count: number): string {
  return createHash('shake128', { outputLength: (size * 3) / 4 })
    .update(`${key} ${count}`)
    .digest('base64')
}

/** Replaces a key's value of `size` bytes at each reading, and reports whether the previous value was intact. */
export default defineJob(name, (env) => {
  env
    .fromSource('readings', createReadingSource())
    .keyBy((reading) => reading.id)
    .process('large-values', {
      state: { count: valueState<number>(), text: valueState<string>() },
      processElement({ id }, { state }, out: Collector<{ id: string; count: number; isIntact: boolean }>) {
        const previousCount = state.count.value() ?? 0
        const isIntact = state.text.value() === (previousCount > 0 ? createValue(id, previousCount) : undefined)
        const count = previousCount + 1
        state.count.update(count)
        state.text.update(createValue(id, count))
        out.collect({ id, count, isIntact })
      },
    })
    .sinkTo(
      'reports',
      createSink((report) => report.id),
    )
})
