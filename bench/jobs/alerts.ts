import { broadcastState, defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaRecordSource } from 'millrace/kafka'
import { z } from 'zod'
import { createReadingSource, createSink, settings, type Alert } from './topics.ts'

/** Every reading updates its key's count, so that the backend is on the path of every record. */
export default defineJob(
  settings.name,
  (env) => {
    const rules = env
      .fromSource('rules', kafkaRecordSource({ topic: settings.rules, format: json(z.number()) }))
      .broadcast({ thresholds: broadcastState<string, number>() })

    env
      .fromSource('readings', createReadingSource())
      .keyBy((reading) => reading.id)
      .connect(rules)
      .process('detect', {
        state: { count: valueState<number>() },
        processElement({ id, ts, vc }, { key, state, broadcast }, out: Collector<Alert>) {
          const count = (state.count.value() ?? 0) + 1
          state.count.update(count)
          const threshold = broadcast.thresholds.get(key) ?? broadcast.thresholds.get('*') ?? 0
          if (vc > threshold) out.collect({ id, ts, vc, threshold, count })
        },
        processBroadcastElement({ key, value }, { broadcast }) {
          broadcast.thresholds.put(key!, value!)
        },
      })
      .sinkTo(
        'alerts',
        createSink((alert) => alert.id),
      )
  },
  { onError: settings.onError },
)
