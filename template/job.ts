import { defineJob, json } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'
import { overspending, Payment } from './alerts.ts'

export default defineJob('overspending', (env) => {
  const limits = env.fromSource('limits', kafkaRecordSource({ topic: 'rules', format: json(z.number()) }))
  const payments = env.fromSource(
    'payments',
    kafkaSource({ topic: 'payments', format: json(Payment), deadLetterTopic: 'payments-dead' }),
  )
  overspending(payments, limits).sinkTo(
    'alerts',
    kafkaSink({ topic: 'alerts', format: json(), key: (alert) => alert.card }),
  )
})
