import { defineJob, valueState, type Collector } from 'millrace'
import { createReadingSource, createSink, settings } from './topics.ts'

const { name, size, emitter, isKeyed } = settings
const KEY_COUNT = 1000
const REPORT_PERIOD = 100

interface Item {
  id: string
  index: number
}

function* generateItems(): Iterable<Item> {
  for (let index = 0; index < size; index++) yield { id: `s${index % KEY_COUNT}`, index }
}

/** Turns each reading into `size` records. Writes them all, or with `isKeyed` every hundredth of each key. */
export default defineJob(name, (env) => {
  const source = env.fromSource('readings', createReadingSource())
  const items =
    emitter === 'flatMap'
      ? source.flatMap(generateItems)
      : source.process('expand', {
          processElement(_reading, _context, out: Collector<Item>) {
            for (const item of generateItems()) out.collect(item)
          },
        })
  const results = isKeyed
    ? items
        .keyBy((item) => item.id)
        .process('sample', {
          state: { count: valueState<number>() },
          processElement(item, { state }, out: Collector<Item>) {
            const count = (state.count.value() ?? 0) + 1
            state.count.update(count)
            if (count % REPORT_PERIOD === 0) out.collect(item)
          },
        })
    : items
  results.sinkTo(
    'items',
    createSink((item) => item.id),
  )
})
