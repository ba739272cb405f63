import { defineJob, json, toRawJson } from 'millrace'
import { z } from 'zod'
import { createSink, createSource, settings } from './topics.ts'

const Address = z.object({ street: z.string(), city: z.string(), country: z.string() })
const Item = z.object({
  sku: z.string().transform(toRawJson),
  title: z.string().transform(toRawJson),
  quantity: z.number(),
  cents: z.number(),
  tags: z.array(z.string()).transform(toRawJson),
})
const Order = z.object({
  id: z.string(),
  ts: z.number(),
  customer: z.object({ name: z.string(), email: z.string(), address: Address }).transform(toRawJson),
  items: z.array(Item),
  note: z.string().transform(toRawJson),
})

export default defineJob(settings.name, (env) => {
  env
    .fromSource('orders', createSource(json(Order)))
    .map(({ id, ts, customer, items, note }) => {
      const lines = items.map(({ sku, title, quantity, cents, tags }) => ({
        sku,
        title,
        cents: quantity * cents,
        tags,
      }))
      return { id, ts, billTo: customer, lines, cents: lines.reduce((total, line) => total + line.cents, 0), note }
    })
    .sinkTo(
      'invoices',
      createSink((invoice) => invoice.id),
    )
})
