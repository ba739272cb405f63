// What the event-time part of job.mjs must output, computed with plain loops from its committed input.

const SUM_WINDOW_MS = 1000
const ROLLUP_WINDOW_MS = 3000
const JOIN_LOWER_BOUND_MS = -1000
const JOIN_UPPER_BOUND_MS = 2000

/** An order or a payment. A retried write repeats a record, and each copy counts. */
export interface TimedRecord {
  id: number
  ts: number
  /** All records of a customer are in one partition. */
  customer: string
  /** A product's records are in every partition. `null` marks a heartbeat, which only advances event time. */
  product: number | null
  amount: number
}

export interface PricedOrder extends TimedRecord {
  price: number
}

export interface WindowResult {
  key: number
  start: number
  end: number
  value: { count: number; amount: number }
}

export interface Match {
  order: number
  payment: number
}

export interface OfflineResults {
  priced: PricedOrder[]
  sums: WindowResult[]
  rollups: WindowResult[]
  matches: Match[]
}

export function computeOfflineResults(allOrders: TimedRecord[], allPayments: TimedRecord[]): OfflineResults {
  const orders = allOrders.filter(({ product }) => product !== null)
  const payments = allPayments.filter(({ product }) => product !== null)
  const sums = computeWindows(
    orders.map(({ product, ts, amount }) => ({ key: product!, ts, amount })),
    SUM_WINDOW_MS,
  )
  const rollups = computeWindows(
    sums.map(({ end, value }) => ({ key: value.count, ts: end - 1, amount: value.amount })),
    ROLLUP_WINDOW_MS,
  )
  const priced = orders.map((order) => ({ ...order, price: order.amount * 2 }))
  return { priced, sums, rollups, matches: computeMatches(orders, payments) }
}

function computeWindows(records: { key: number; ts: number; amount: number }[], sizeMs: number): WindowResult[] {
  const windows = new Map<string, WindowResult>()
  for (const { key, ts, amount } of records) {
    const start = ts - (ts % sizeMs)
    const window = windows.get(`${key} ${start}`) ?? { key, start, end: start + sizeMs, value: { count: 0, amount: 0 } }
    window.value.count++
    window.value.amount += amount
    windows.set(`${key} ${start}`, window)
  }
  return [...windows.values()]
}

function computeMatches(orders: TimedRecord[], payments: TimedRecord[]): Match[] {
  const paymentsByProduct = Map.groupBy(payments, ({ product }) => product)
  return orders.flatMap((order) =>
    (paymentsByProduct.get(order.product) ?? [])
      .filter(({ ts }) => ts >= order.ts + JOIN_LOWER_BOUND_MS && ts <= order.ts + JOIN_UPPER_BOUND_MS)
      .map((payment) => ({ order: order.id, payment: payment.id })),
  )
}
