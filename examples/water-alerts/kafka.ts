// Readings and rules from Kafka, and alerts to Kafka exactly once.
import { defineJob, json } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'
import { alertsOf, Reading } from './alerts.ts'

export default defineJob('water-alerts', (env) => {
  const rules = env.fromSource('rules', kafkaRecordSource({ topic: 'rules', format: json(z.number()) }))
  const readings = env.fromSource(
    'readings',
    kafkaSource({ topic: 'readings', format: json(Reading), deadLetterTopic: 'readings-dead' }),
  )
  alertsOf(readings, rules).sinkTo('alerts', kafkaSink({ topic: 'alerts', format: json(), key: (alert) => alert.id }))
})
