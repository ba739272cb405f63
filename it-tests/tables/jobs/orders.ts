import { defineJob, json, type Table } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'

export interface Order {
  customerId: string | null
  cents: number
}

const name = process.env['JOB']!

function acceptFirstClick(click: string): string {
  if (click !== 'first') throw new Error('unexpected click')
  return click
}

/** HAS_TABLES selects an earlier version: `no` copies the click 'first' and fails at any other, and `customers` has no orders. */
export default defineJob(name, (env) => {
  const clicks = env
    .fromSource('clicks', kafkaSource({ topic: `${name}-clicks`, format: json<string>() }))
    .keyBy((customerId) => customerId)
    .reduce('latest', (_, customerId) => customerId)
  const clickSink = kafkaSink({ topic: `${name}-enriched`, format: json<unknown>() })
  if (process.env['HAS_TABLES'] === 'no') return clicks.map(acceptFirstClick).sinkTo('enriched', clickSink)

  const readTable = <V>(id: string): Table<string, V & {}> =>
    env.fromTable(id, kafkaRecordSource({ topic: `${name}-${id}`, format: json<V>(), deadLetterTopic: `${name}-dead` }))
  const customers = readTable<string>('customers')
  clicks
    .keyBy((customerId) => customerId)
    .leftJoin('enrich', customers, (customerId, country) => [customerId, country ?? null])
    .sinkTo('enriched', clickSink)
  if (process.env['HAS_TABLES'] === 'customers') return

  const orders = readTable<Order>('orders')
  const options = { foreignKey: (order: Order) => order.customerId }
  const inner = orders.join('inner', customers, ({ cents }, country) => ({ cents, country }), options)
  const tables: Record<string, Table<unknown, unknown>> = {
    inner,
    left: orders.leftJoin('left', customers, ({ cents }, country) => ({ cents, country: country ?? null }), options),
    revenue: inner
      .groupBy(({ country }) => ({ country }))
      .aggregate('revenue', {
        createAccumulator: () => 0,
        add: ({ cents }, sum) => sum + cents,
        retract: ({ cents }, sum) => sum - cents,
        getResult: (sum) => sum,
      }),
  }
  for (const [id, table] of Object.entries(tables))
    table.sinkTo(`${id}-out`, kafkaSink({ topic: `${name}-${id}`, format: json() }))
})
