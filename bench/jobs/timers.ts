import { defineJob, valueState, type Collector } from 'millrace'
import { createReadingSource, createSink, settings, type Alert } from './topics.ts'

const { name, threshold } = settings

/** Sets a timer for each reading, too far ahead to fire. */
export default defineJob(name, (env) => {
  env
    .fromSource('readings', createReadingSource())
    .keyBy((reading) => reading.id)
    .process('timers', {
      state: { count: valueState<number>() },
      processElement(reading, { state, timerService }, out: Collector<Alert>) {
        const count = (state.count.value() ?? 0) + 1
        state.count.update(count)
        timerService.registerProcessingTimeTimer(timerService.currentProcessingTime() + 86_400_000)
        if (reading.vc > threshold) out.collect({ ...reading, threshold, count })
      },
      onTimer(_time, { state }) {
        state.count.clear()
      },
    })
    .sinkTo(
      'alerts',
      createSink((alert) => alert.id),
    )
})
