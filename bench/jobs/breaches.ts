import { z } from 'zod'
import { broadcastState, defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { readSettings } from './settings.ts'

const { name, input, output, rules: rulesTopic } = readSettings()

const Reading = z.object({ id: z.string(), ts: z.number(), vc: z.number() })
type Alert = z.infer<typeof Reading> & { threshold: number; breaches: number }

/** The job of docs/rules.md, with only its names changed. It touches state at a breach and not otherwise. */
export default defineJob(name, (env) => {
  const rules = env
    .fromSource('rules', kafkaRecordSource({ topic: rulesTopic, format: json(z.number()) }))
    .broadcast({ thresholds: broadcastState<string, number>() })

  env
    .fromSource('readings', kafkaSource({ topic: input, format: json(Reading), deadLetterTopic: `${name}-dead` }))
    .keyBy((reading) => reading.id)
    .connect(rules)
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
    .sinkTo('alerts', kafkaSink({ topic: output, format: json(), key: (alert) => alert.id }))
})
