import { defineJob, listState, mapState, valueState, type Collector } from 'millrace'
import { createReadingSource, createSink, settings, type Alert } from './topics.ts'

const { name, threshold, size } = settings

/** Adds each reading to a list and a map, which a key's first reading fills with `size` elements. */
export default defineJob(name, (env) => {
  env
    .fromSource('readings', createReadingSource())
    .keyBy((reading) => reading.id)
    .process('collections', {
      state: { count: valueState<number>(), list: listState<number>(), map: mapState<number, number>() },
      processElement(reading, { state }, out: Collector<Alert>) {
        const count = (state.count.value() ?? 0) + 1
        state.count.update(count)
        for (let index = count === 1 ? -size : 0; index <= 0; index++) {
          state.list.add(reading.vc)
          state.map.put(count + index, reading.vc)
        }
        if (reading.vc > threshold) out.collect({ ...reading, threshold, count })
      },
    })
    .sinkTo(
      'alerts',
      createSink((alert) => alert.id),
    )
})
