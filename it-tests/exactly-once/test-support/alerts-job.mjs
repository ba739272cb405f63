import { z } from 'zod'
import { broadcastState, defineJob, json, valueState } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'

const Reading = z.object({ id: z.string(), ts: z.number(), vc: z.number() })

/** Also starts the name of each topic. */
export const jobName = process.env.JOB_NAME

export function buildAlerts(env) {
  const deadLetters = process.env.NO_DEAD_LETTERS ? {} : { deadLetterTopic: `${jobName}-dead` }
  const rules = env
    .fromSource('rules', kafkaRecordSource({ topic: `${jobName}-rules`, format: json(z.number()), ...deadLetters }))
    .broadcast({ thresholds: broadcastState() })

  const startingOffsets = process.env.START_AT_LATEST ? 'latest' : 'earliest'
  const alerts = env
    .fromSource(
      'readings',
      kafkaSource({ topic: `${jobName}-readings`, format: json(Reading), startingOffsets, ...deadLetters }),
    )
    .keyBy((reading) => reading.id)
    .connect(rules)
    .process('detect', {
      state: { breaches: valueState() },
      processElement(reading, { key, state, broadcast }, out) {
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
  alerts.sinkTo('alerts', kafkaSink({ topic: `${jobName}-alerts`, format: json(), key: (alert) => alert.id }))
  return alerts
}

export default defineJob(jobName, (env) => void buildAlerts(env))
