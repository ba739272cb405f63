import { broadcastState, valueState, type Collector, type DataStream } from 'millrace'
import { z } from 'zod'

export const Reading = z.object({ id: z.string(), ts: z.number(), vc: z.number() })
export type Reading = z.infer<typeof Reading>
export type Alert = Reading & { threshold: number; breaches: number }

/** A threshold for one sensor or, with no key, for all. No value removes it. */
export interface Rule {
  key: string | null
  value: number | null
}

/** An alert for each reading above its sensor's threshold, with a count of that sensor's breaches. */
export function alertsOf<R extends Rule>(readings: DataStream<Reading>, rules: DataStream<R>): DataStream<Alert> {
  return readings
    .keyBy((reading) => reading.id)
    .connect(rules.broadcast({ thresholds: broadcastState<string, number>() }))
    .process('detect', {
      state: { breaches: valueState<number>() },
      processElement(reading, { key, state, broadcast }, out: Collector<Alert>) {
        const threshold = broadcast.thresholds.get(key) ?? broadcast.thresholds.get('*') ?? 0
        if (reading.vc <= threshold) return
        const breaches = (state.breaches.value() ?? 0) + 1
        state.breaches.update(breaches)
        out.collect({ ...reading, threshold, breaches })
      },
      processBroadcastElement({ key, value }, { broadcast }) {
        if (value === null) broadcast.thresholds.remove(key ?? '*')
        else broadcast.thresholds.put(key ?? '*', value)
      },
    })
}
