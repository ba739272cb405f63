// The type check covers this file. It is never run.
import { json, type Environment, type KeyedStream, type Table } from 'millrace'
import { debeziumSource, kafkaRecordSource, kafkaSink } from 'millrace/kafka'

interface Order {
  customerId: string | null
  cents: number
}

export function checkTableTypes(env: Environment, clicks: KeyedStream<string, number>): void {
  const customers = env.fromTable('customers', kafkaRecordSource({ topic: 'c', format: json<{ country: string }>() }))
  const orders = env.fromTable('orders', kafkaRecordSource({ topic: 'o', format: json<Order>() }))
  const countries: Table<string, string> = orders.join('join', customers, (_, { country }) => country, {
    foreignKey: (order) => order.customerId,
  })
  const copy: Table<string, string> = countries.toStream().toTable('copy')
  copy.sinkTo('plain', kafkaSink({ topic: 'a', format: json() }))
  copy.sinkTo('typed', kafkaSink({ topic: 'b', format: json<string>() }))
  copy.sinkTo(
    'selected',
    kafkaSink({ topic: 'c', format: json(), key: ({ key }) => key.trim(), value: ({ value }) => value?.length }),
  )

  const byLiteral = clicks.map((click) => click).keyBy((click): 'a' | 'b' => (click > 0 ? 'a' : 'b'))
  byLiteral.join('narrower-key', customers, (_, customer) => customer.country)
  const untypedKeys = env.fromTable('d', debeziumSource({ topic: 'd', format: json<Order>(), keyFormat: json() }))
  untypedKeys.join('untyped', customers, ({ cents }) => cents, { foreignKey: (order) => order.customerId })
  clicks.join('untyped-key', untypedKeys, (_, order) => order.cents)
  const byNumber = clicks.map((click) => click).keyBy((click) => click)
  // @ts-expect-error -- the table's keys are strings
  byNumber.join('mistyped-key', customers, () => 0)

  const sum = {
    createAccumulator: (): number => 0,
    add: (order: Order, total: number): number => total + order.cents,
    getResult: (total: number): number => total,
  }
  const groups = orders.groupBy((order) => order.customerId)
  // @ts-expect-error -- an aggregation of a table needs `retract`
  groups.aggregate('sum', sum)
  // @ts-expect-error -- the table's keys are strings
  orders.join('mistyped', customers, () => 0, { foreignKey: () => 1 })
  // @ts-expect-error -- the right side of a left join may be missing
  clicks.leftJoin('enrich', customers, (_, customer) => customer.country)
  // @ts-expect-error -- there is no outer join by foreign key
  orders.outerJoin('outer', customers, () => 0, { foreignKey: () => '' })
  // @ts-expect-error -- a stream of numbers has no keys and values
  clicks.toTable('numbers')
}
