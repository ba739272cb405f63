// Judges a run by what another client reads from its topics. It imports no product code, so it shares no mistake with it.
import { computeOfflineResults, type Match, type PricedOrder, type WindowResult } from './offline-results.ts'
import { checkRuleAlerts } from './rule-alerts.ts'

export interface KafkaRecord {
  partition: number
  offset: number
  value: string | null
  headers: Record<string, string | null>
}

const STATE_TOPICS = ['events', 'rules', 'tallies', 'totals', 'dead', 'alert-rules', 'alerts'] as const
const EVENT_TIME_TOPICS = ['orders', 'payments', 'priced', 'sums', 'rollups', 'matches'] as const
export const TOPICS = [...STATE_TOPICS, ...EVENT_TIME_TOPICS]

/** The committed records of each topic, ordered by partition and offset. `late` is the job's late-record topic. */
export type History = Record<(typeof TOPICS)[number] | 'late', KafkaRecord[]>

export interface Violation {
  kind: 'loss' | 'duplicate' | 'invention' | 'reordering' | 'wrong state' | 'wrong rule' | 'late record'
  detail: string
}

/** Ids are unique, and all events of a key are in one partition. */
export interface Event {
  id: number
  key: string
  bucket: number
  amount: number
}

interface Tally extends Event {
  count: number
  recent: number[]
  rule: { version: number; count: number } | null
}

interface Total extends Event {
  total: number
}

/** The versions of rules go up, and `rulesAtStart` of them were there before the job first started. */
export function check(history: History, rulesAtStart: number): Violation[] {
  const events = parseAll<Event>(history.events)
  const tallies = parseAll<Tally>(history.tallies)
  const totals = parseAll<Total>(history.totals)
  return [
    ...checkEachOnce('tallies', events.map(describeEvent), tallies.map(describeEvent)),
    ...checkEachOnce('totals', events.map(describeEvent), totals.map(describeEvent)),
    ...checkEachOnce('dead letters', dueDeadLetters(history), history.dead.map(describeDeadLetter)),
    ...checkOrder('tallies', events, tallies, ({ key }) => key),
    ...checkOrder('totals', events, totals, ({ key, bucket }) => `${key} ${bucket}`),
    ...checkTallies(tallies),
    ...checkTotals(totals),
    ...checkRules(tallies, rulesAtStart, parseAll(history.rules)),
    ...checkRuleAlerts(events, parseAll(history.alerts)),
    ...checkEventTime(history),
  ]
}

function* checkEventTime(history: History): Iterable<Violation> {
  for (const { value, headers } of history.late) {
    yield { kind: 'late record', detail: `${value} ${JSON.stringify(headers)}` }
  }
  const expected = computeOfflineResults(parseAll(history.orders), parseAll(history.payments))
  yield* checkWindows('sums', expected.sums, parseAll(history.sums))
  yield* checkWindows('rollups', expected.rollups, parseAll(history.rollups))
  yield* checkEachOnce(
    'matches',
    expected.matches.map(describeMatch),
    parseAll<Match>(history.matches).map(describeMatch),
  )
  yield* checkPricedOrders(expected.priced, parseAll(history.priced))
}

function* checkWindows(output: string, expected: WindowResult[], found: WindowResult[]): Iterable<Violation> {
  yield* checkEachOnce(output, expected.map(describeWindow), found.map(describeWindow))
  const expectedValues = new Map(expected.map((window) => [describeWindow(window), JSON.stringify(window.value)]))
  for (const window of found) {
    const [value, expectedValue] = [JSON.stringify(window.value), expectedValues.get(describeWindow(window))]
    if (expectedValue !== undefined && value !== expectedValue) {
      yield { kind: 'wrong state', detail: `${output}: ${describeWindow(window)} is ${value}, not ${expectedValue}` }
    }
  }
}

/** With no loss or duplicate, each customer's orders must leave `mapAsync` in the sequence of their partition. */
function* checkPricedOrders(expected: PricedOrder[], found: PricedOrder[]): Iterable<Violation> {
  const violations = [...checkEachOnce('priced', expected.map(describeOrder), found.map(describeOrder))]
  yield* violations
  if (violations.length > 0) return
  const foundByCustomer = Map.groupBy(found, ({ customer }) => customer)
  for (const [customer, orders] of Map.groupBy(expected, ({ customer }) => customer)) {
    const foundIds = foundByCustomer.get(customer)!.map(({ id }) => id)
    const index = orders.findIndex(({ id }, index) => id !== foundIds[index])
    if (index < 0) continue
    yield {
      kind: 'reordering',
      detail: `priced: order ${foundIds[index]} of ${customer} came before ${orders[index]!.id}`,
    }
  }
}

/** Each element of `due` must be found once, so a record that is twice in `due` must be found twice. */
function* checkEachOnce(output: string, due: string[], found: string[]): Iterable<Violation> {
  const copies = Map.groupBy(due, (record) => record)
  const times = new Map(due.map((record) => [record, 0]))
  for (const record of found) {
    if (times.has(record)) times.set(record, times.get(record)! + 1)
    else yield { kind: 'invention', detail: `${output}: ${record} was never sent` }
  }
  for (const [record, count] of times) {
    const expectedCount = copies.get(record)!.length
    if (count === expectedCount) continue
    const detail = `${output}: ${record}, ${count} times instead of ${expectedCount}`
    yield { kind: count < expectedCount ? 'loss' : 'duplicate', detail }
  }
}

function* checkOrder(
  output: string,
  sent: Event[],
  found: Event[],
  pathOf: (event: Event) => string,
): Iterable<Violation> {
  const places = new Map(sent.map(({ id }, place) => [id, place]))
  for (const [event, before] of withPrevious(found, pathOf)) {
    if (before && places.get(before.id)! > places.get(event.id)!) {
      yield { kind: 'reordering', detail: `${output}: event ${event.id} of ${event.key} came after event ${before.id}` }
    }
  }
}

function* checkTallies(tallies: Tally[]): Iterable<Violation> {
  for (const [tally, before] of withPrevious(tallies, ({ key }) => key)) {
    const recent = before ? [...before.recent, before.id].slice(-3) : []
    if (tally.count !== (before?.count ?? 0) + 1 || tally.recent.join() !== recent.join()) {
      yield { kind: 'wrong state', detail: describeStep(before, tally) }
    }
  }
}

function* checkTotals(totals: Total[]): Iterable<Violation> {
  for (const [total, before] of withPrevious(totals, ({ bucket }) => bucket)) {
    if (total.total !== (before?.total ?? 0) + total.amount)
      yield { kind: 'wrong state', detail: describeStep(before, total) }
  }
}

/** Which rule an event meets is a matter of timing. But rules come first, never go back, and are each applied once. */
function* checkRules(tallies: Tally[], first: number, rules: { version: number }[]): Iterable<Violation> {
  for (const [tally, before] of withPrevious(tallies, ({ key }) => key)) {
    const { version, count } = tally.rule ?? { version: 0, count: 0 }
    if (version !== rules[count - 1]?.version || count < (before?.rule?.count ?? first)) {
      yield { kind: 'wrong rule', detail: describeStep(before, tally) }
    }
  }
}

function* withPrevious<T>(records: T[], keyOf: (record: T) => unknown): Iterable<[T, T | undefined]> {
  const last = new Map<unknown, T>()
  for (const record of records) {
    yield [record, last.get(keyOf(record))]
    last.set(keyOf(record), record)
  }
}

function dueDeadLetters(history: History): string[] {
  return (['events', 'rules'] as const).flatMap((source) =>
    history[source]
      .filter((record) => parseAll([record]).length === 0)
      .map(({ partition, offset, value }) => [source, partition, offset, value].join(' ')),
  )
}

function describeDeadLetter({ headers, value }: KafkaRecord): string {
  return [headers['millrace-operator'], headers['millrace-partition'], headers['millrace-offset'], value].join(' ')
}

function describeEvent({ id, key, bucket, amount }: Event): string {
  return JSON.stringify({ id, key, bucket, amount })
}

function describeOrder({ id, ts, customer, product, amount, price }: PricedOrder): string {
  return JSON.stringify({ id, ts, customer, product, amount, price })
}

function describeWindow({ key, start, end }: WindowResult): string {
  return `window [${start}, ${end}) of key ${key}`
}

function describeMatch({ order, payment }: Match): string {
  return `order ${order} with payment ${payment}`
}

function describeStep(before: object | undefined, after: object): string {
  return `${JSON.stringify(after)} follows ${JSON.stringify(before) ?? 'nothing'}`
}

/** Leaves out what is not JSON. */
function parseAll<T>(records: KafkaRecord[]): T[] {
  return records.flatMap(({ value }) => {
    try {
      return [JSON.parse(value ?? '') as T]
    } catch {
      return []
    }
  })
}
