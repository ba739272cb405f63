// Timers and rules, on Kafka: an alert when a sensor stays above its threshold for five minutes, at most once an hour.
import { broadcastState, defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'
import { Reading } from './water-alerts/alerts.ts'

const MIN_BREACH_MS = 5 * 60_000
const COOL_DOWN_MS = 60 * 60_000

interface Alert {
  id: string
  at: number
}

export default defineJob('sustained-breach', (env) => {
  const rules = env
    .fromSource('rules', kafkaRecordSource({ topic: 'rules', format: json(z.number()) }))
    .broadcast({ thresholds: broadcastState<string, number>() })

  env
    .fromSource('readings', kafkaSource({ topic: 'readings', format: json(Reading) }), { timestamp: ({ ts }) => ts })
    .keyBy((reading) => reading.id)
    .connect(rules)
    .process('sustain', {
      state: { alertAt: valueState<number>(), quietUntil: valueState<number>() },
      processElement({ ts, vc }, { key, state, broadcast, timerService }) {
        const isAbove = vc > (broadcast.thresholds.get(key) ?? broadcast.thresholds.get('*') ?? 0)
        const pending = state.alertAt.value()
        if (isAbove && pending === undefined) {
          const alertAt = Math.max(ts + MIN_BREACH_MS, state.quietUntil.value() ?? ts)
          state.alertAt.update(alertAt)
          timerService.registerEventTimeTimer(alertAt)
        } else if (!isAbove && pending !== undefined) {
          // A breach that lasted MIN_BREACH_MS keeps its timer, even if the watermark has not reached it yet.
          if (ts <= pending) timerService.deleteEventTimeTimer(pending)
          else state.quietUntil.update(pending + COOL_DOWN_MS)
          state.alertAt.clear()
        }
      },
      onTimer(at, { key, state }, out: Collector<Alert>) {
        state.quietUntil.update(at + COOL_DOWN_MS)
        out.collect({ id: key, at })
      },
      processBroadcastElement({ key, value }, { broadcast }) {
        if (value === null) broadcast.thresholds.remove(key ?? '*')
        else broadcast.thresholds.put(key ?? '*', value)
      },
    })
    .sinkTo('alerts', kafkaSink({ topic: 'sustained-alerts', format: json(), key: (alert) => alert.id }))
})
