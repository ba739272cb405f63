import { defineJob, json, type DataStream, type Environment, type Table } from 'millrace'
import { kafkaRecordSource } from 'millrace/kafka'
import { z } from 'zod'
import { getTableTopic } from './settings.ts'
import { createReadingSource, createSink, settings, type Reading } from './topics.ts'

const Customer = z.object({ name: z.string(), limit: z.number() })
type Customer = z.infer<typeof Customer>
const Purchase = z.object({ id: z.string(), ts: z.number(), vc: z.number(), customer: z.string() })

type Joined = Reading & Customer

/** Joins each record with a customer, and writes the one result in a hundred that is above that customer's limit. */
export default defineJob(settings.name, (env) => {
  const source = kafkaRecordSource({ topic: getTableTopic(settings.input), format: json(Customer) })
  const customers = env.fromTable('customers', source)
  const join = settings.format === 'purchase' ? joinByForeignKey : joinStream
  join(env, customers)
    .filter((joined): joined is Joined => joined !== null && joined.vc > joined.limit)
    .sinkTo(
      'breaches',
      createSink((joined) => joined.id),
    )
})

function joinStream(env: Environment, customers: Table<string, Customer>): DataStream<Joined | null> {
  return env
    .fromSource('readings', createReadingSource())
    .keyBy((reading) => reading.id)
    .join('join', customers, addCustomer)
}

function joinByForeignKey(env: Environment, customers: Table<string, Customer>): DataStream<Joined | null> {
  return env
    .fromTable('purchases', kafkaRecordSource({ topic: settings.input, format: json(Purchase) }))
    .join('join', customers, addCustomer, { foreignKey: (purchase) => purchase.customer })
    .toStream()
    .map(({ value }) => value)
}

function addCustomer({ id, ts, vc }: Reading, { name, limit }: Customer): Joined {
  return { id, ts, vc, name, limit }
}
