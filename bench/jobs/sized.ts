import { defineJob, text, valueState, type Collector } from 'millrace'
import { kafkaRecordSource } from 'millrace/kafka'
import { createSink, settings } from './topics.ts'

/** Takes text records of any size through a `keyBy`, and reports on every hundredth of a key. */
export default defineJob(settings.name, (env) => {
  env
    .fromSource('texts', kafkaRecordSource({ topic: settings.input, format: text() }))
    .map(({ key, value }) => ({ id: key!, body: value! }))
    .keyBy((record) => record.id)
    .process('count', {
      state: { count: valueState<number>() },
      processElement({ id, body }, { state }, out: Collector<{ id: string; count: number; length: number }>) {
        const count = (state.count.value() ?? 0) + 1
        state.count.update(count)
        if (count % 100 === 1) out.collect({ id, count, length: body.length })
      },
    })
    .sinkTo(
      'reports',
      createSink((report) => report.id),
    )
})
