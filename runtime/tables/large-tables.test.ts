import { expect, jest, test } from '@jest/globals'

const ROW_COUNT = 5000

// The real threshold would take a minute to reach in jest's sandbox.
jest.unstable_mockModule('../../state/keyed/encoding-threshold.ts', () => ({ MIN_ENCODED_ENTRIES: ROW_COUNT / 2 }))
const { defineJob } = await import('millrace')
const { iterableSource } = await import('millrace/io')
const { CheckpointFixture } = await import('../../state/checkpoint-store/test-support/fixture.ts')
const { EncodedEntries } = await import('../../state/keyed/encoded-entries.ts')
const { createRange, startLiveRun, StateSink } = await import('../test-support/live-run.ts')
const { toRows } = await import('./test-support/tables.ts')

const KEY_PREFIXES = ['order-', 'ordré-', '注文-', 'x'.repeat(130)]

const getOrderKey = (index: number) =>
  index % 5 === 4 ? index : KEY_PREFIXES[index % 5 === 3 ? index % 4 : 0]! + index

function createOrder(index: number, customer: number) {
  const value = index % 7 === 0 ? { customer, items: [{ index }, { index }] } : { customer, index }
  return { key: getOrderKey(index), value }
}

test('a foreign-key join whose entries are encoded equals a plain join, also after a restart', async () => {
  const indexes = createRange(ROW_COUNT)
  const changedIndexes = indexes.filter((index) => index % 11 === 0)
  const orders = [
    ...indexes.map((index) => createOrder(index, index)),
    // Customer 0 gets more dependants than one packed list holds, and then loses some.
    ...changedIndexes.map((index) => createOrder(index, index % 2 === 0 ? 0 : (index * 3) % 500)),
    ...changedIndexes.filter((index) => index % 3 === 0).map((index) => ({ key: getOrderKey(index), value: null })),
  ]
  const customers = indexes.map((key) => ({ key, value: { name: `old ${key}` } }))
  const renamed = indexes.slice(0, 600).map((key) => ({ key, value: key % 9 === 8 ? null : { name: `new ${key}` } }))
  const fixture = new CheckpointFixture()
  const sink = new StateSink()
  const runJob = (customerRecords: any[]) => {
    const job = defineJob('job', (env) => {
      const right = env.fromTable('customers', iterableSource<{ key: number; value: any }>(customerRecords))
      env
        .fromTable('orders', iterableSource<{ key: any; value: any }>(orders))
        .join('join', right, (order, customer) => ({ ...order, ...customer }), {
          foreignKey: (order) => order.customer,
        })
        .sinkTo('out', sink)
    })
    return startLiveRun(fixture, job).done
  }
  const warmEncoded = jest.spyOn(EncodedEntries.prototype, 'warmEncoded')
  await runJob(customers)
  expect(warmEncoded).toHaveBeenCalled()
  await runJob([...customers, ...renamed])

  const names = new Map([...customers, ...renamed].map(({ key, value }) => [key, value]))
  const expected = [...new Map(orders.map(({ key, value }) => [key, value]))].flatMap(([key, order]) => {
    const customer = order && names.get(order.customer)
    return customer ? [[key, { ...order, ...customer }]] : []
  })
  expect(toRows(sink.values)).toEqual(Object.fromEntries(expected))
})
