// The same logic on a file, with no services.
import { defineJob, json } from 'millrace'
import { fileSource, iterableSource } from 'millrace/io'
import { overspending, Payment } from './alerts.ts'

export default defineJob('overspending-local', (env) => {
  const limits = env.fromSource('limits', iterableSource([{ key: '*', value: 100 }]))
  const payments = env.fromSource('payments', fileSource({ path: 'payments.jsonl', format: json(Payment) }))
  overspending(payments, limits).print()
})
