import { defineJob, valueState, type Collector } from 'millrace'
import { createReadingSource, createSink, settings, type Alert } from './topics.ts'

const { name, threshold } = settings

/** Keeps each key's count at the start of a 100-byte string. */
export default defineJob(name, (env) => {
  env
    .fromSource('readings', createReadingSource())
    .keyBy((reading) => reading.id)
    .process('wide-state', {
      state: { text: valueState<string>() },
      processElement(reading, { state }, out: Collector<Alert>) {
        const count = Number.parseInt(state.text.value() ?? '0') + 1
        state.text.update(`${count} `.padEnd(100, `${reading.id}@${reading.ts}=${reading.vc};`))
        if (reading.vc > threshold) out.collect({ ...reading, threshold, count })
      },
    })
    .sinkTo(
      'alerts',
      createSink((alert) => alert.id),
    )
})
