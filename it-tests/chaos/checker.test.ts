import { expect, test } from '@jest/globals'
import { check, type History } from './checker.ts'

const records = (...values: unknown[]) =>
  values.map((value, offset) => ({
    partition: 0,
    offset,
    value: typeof value === 'string' ? value : JSON.stringify(value),
    headers: {},
  }))

const [first, second] = [1, 2].map((id) => ({ id, key: 'a', bucket: 0, amount: 5 }))
const rule = (version: number, count = version) => ({ version, count })
const tally1 = { ...first, count: 1, recent: [], rule: rule(1) }
const tally2 = { ...second, count: 2, recent: [1], rule: rule(2) }
const headers = { 'millrace-operator': 'events', 'millrace-partition': '0', 'millrace-offset': '1' }
const deadLetter = { ...records('{bad')[0], headers }

const createOrder = (id: number, ts: number, product: number | null, customer = 'a') => ({
  id,
  ts,
  customer,
  product,
  amount: id,
})
const orders = [
  createOrder(1, 3000, 7),
  createOrder(2, 3999, 7),
  createOrder(3, 4000, 7, 'b'),
  createOrder(4, 6000, 8, 'b'),
]
const heartbeat = createOrder(5, 7000, null)
// At 1 ms before the lower bound of order 1, at that bound, at the upper bound of order 3, and 1 ms after it.
const payments = [1999, 2000, 6000, 6001].map((ts, index) => createOrder(11 + index, ts, 7))
const priced = orders.map((order) => ({ ...order, price: order.amount * 2 }))
const createWindow = (key: number, start: number, end: number, count: number, amount: number) => ({
  key,
  start,
  end,
  value: { count, amount },
})
const sums = [createWindow(7, 3000, 4000, 2, 3), createWindow(7, 4000, 5000, 1, 3), createWindow(8, 6000, 7000, 1, 4)]
const rollups = [
  createWindow(2, 3000, 6000, 1, 3),
  createWindow(1, 3000, 6000, 1, 3),
  createWindow(1, 6000, 9000, 1, 4),
]
const matches = [
  { order: 1, payment: 12 },
  { order: 3, payment: 13 },
]

const faultless: History = {
  events: records(first, '{bad', second),
  rules: records({ version: 1 }, { version: 2 }),
  tallies: records(tally1, tally2),
  totals: records({ ...first, total: 5 }, { ...second, total: 10 }),
  dead: [deadLetter],
  orders: records(...orders, heartbeat),
  payments: records(...payments, heartbeat),
  priced: records(...priced),
  sums: records(...sums),
  rollups: records(...rollups),
  matches: records(...matches),
  'alert-rules': [],
  alerts: [],
  late: [],
}

test.each<[string, Partial<History>, string[]]>([
  ['a faultless run', {}, []],
  ['a lost output', { tallies: records(tally1) }, ['loss']],
  ['a lost dead letter', { dead: [] }, ['loss']],
  ['a repeated output', { tallies: records(tally1, tally2, tally2) }, ['duplicate', 'wrong state']],
  ['a repeated dead letter', { dead: [deadLetter, deadLetter] }, ['duplicate']],
  ['a changed output', { tallies: records(tally1, { ...tally2, amount: 6 }) }, ['invention', 'loss']],
  ['a swap', { totals: records({ ...second, total: 5 }, { ...first, total: 10 }) }, ['reordering']],
  ['a wrong count', { tallies: records(tally1, { ...tally2, count: 1 }) }, ['wrong state']],
  ['a wrong list', { tallies: records(tally1, { ...tally2, recent: [] }) }, ['wrong state']],
  ['a wrong total', { totals: records({ ...first, total: 5 }, { ...second, total: 5 }) }, ['wrong state']],
  ['an event before the rules', { tallies: records({ ...tally1, rule: null }, tally2) }, ['wrong rule']],
  ['a rule applied twice', { tallies: records(tally1, { ...tally2, rule: rule(2, 3) }) }, ['wrong rule']],
  ['a rule undone', { tallies: records({ ...tally1, rule: rule(2) }, { ...tally2, rule: rule(1) }) }, ['wrong rule']],
  ['a resolution with no alert', { alerts: records({ ruleId: 'r', status: 'resolved', group: {} }) }, ['wrong state']],
  ['a late record', { late: records(orders[0]) }, ['late record']],
  ['a lost window', { sums: records(...sums.slice(1)) }, ['loss']],
  ['a window that fired twice', { sums: records(...sums, sums[0]) }, ['duplicate']],
  [
    'a window that lacks a record',
    { sums: records(...sums.with(0, createWindow(7, 3000, 4000, 1, 1))) },
    ['wrong state'],
  ],
  ['a window with no input', { sums: records(...sums, createWindow(8, 3000, 4000, 1, 1)) }, ['invention']],
  ['a lost second window', { rollups: records(...rollups.slice(1)) }, ['loss']],
  [
    'a wrong second window',
    { rollups: records(...rollups.with(0, createWindow(2, 3000, 6000, 2, 6))) },
    ['wrong state'],
  ],
  ['a lost match', { matches: records(matches[0]) }, ['loss']],
  ['a repeated match', { matches: records(...matches, matches[1]) }, ['duplicate']],
  ['a match beyond the bounds', { matches: records(...matches, { order: 3, payment: 14 }) }, ['invention']],
  ['a repeated input that matched once', { payments: records(...payments, payments[1]) }, ['loss']],
  [
    'a repeated input that matched twice',
    { payments: records(...payments, payments[1]), matches: records(...matches, matches[0]) },
    [],
  ],
  ['a lost mapAsync result', { priced: records(...priced.slice(1)) }, ['loss']],
  ['a repeated mapAsync result', { priced: records(...priced, priced[3]) }, ['duplicate']],
  [
    'a wrong mapAsync result',
    { priced: records(...priced.with(0, { ...priced[0]!, price: 0 })) },
    ['invention', 'loss'],
  ],
  [
    'mapAsync results of one key swapped',
    { priced: records(priced[1], priced[0], priced[2], priced[3]) },
    ['reordering'],
  ],
  ['mapAsync results of two keys swapped', { priced: records(priced[0], priced[2], priced[1], priced[3]) }, []],
])('the checker judges %s', (_, change, kinds) => {
  expect(check({ ...faultless, ...change }, 1).map(({ kind }) => kind)).toEqual(kinds)
})
