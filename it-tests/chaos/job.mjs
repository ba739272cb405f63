// Every output says what the state was when it was made, so that any slip in state shows in the output too.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { broadcastState, defineJob, json, listState, tumbling, valueState } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { evaluateRules, ruleFormat } from 'millrace/rules'
import { postgresSink } from 'millrace/postgres'

assert.notEqual(Date.now.name, 'now', 'clock-step.mjs must have replaced Date.now on every thread')

const name = process.env.JOB_NAME
const TIMEOUT_MS = Number(process.env.TIMEOUT)
/** At 100 events a second, the backlog of a 30 s outage takes 6 s, which is the default checkpoint timeout of a run. */
const SLOW_EVENT_DURATION_MS = 20
const SLOW_EVENT_PERIOD = 10
/** One `mapAsync` call in this many outlasts the checkpoint timeout. */
const SLOW_CALL_PERIOD = 500

const source = (topic) => kafkaSource({ topic: `${name}-${topic}`, format: json(), deadLetterTopic: `${name}-dead` })
const sink = (topic, key) => kafkaSink({ topic: `${name}-${topic}`, format: json(), key })

/** Blocks the thread as a computation would, but leaves the CPU to the other seeds. */
const blockThread = (durationMs) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs)

/** Applies the alert rules whose id starts with `topic`. rule-alerts.ts defines them. */
function addRuleAlerts(topic, records, alertRules) {
  const rules = alertRules.filter(({ key }) => key.startsWith(topic))
  evaluateRules(`${topic}-alerts`, records, rules).sinkTo(
    `${topic}-alerts-out`,
    sink('alerts', ({ ruleId, group }) => JSON.stringify([ruleId, group])),
  )
}

function buildStatePipeline(env, alertRules) {
  const rules = env.fromSource('rules', source('rules')).broadcast({ rules: broadcastState() })

  const events = env.fromSource('events', source('events'))
  addRuleAlerts('events', events, alertRules)

  const tallies = events
    .keyBy((event) => event.key)
    .connect(rules)
    .process('tally', {
      state: { count: valueState(), recent: listState() },
      processElement(event, { state, broadcast }, out) {
        const count = (state.count.value() ?? 0) + 1
        const recent = state.recent.get()
        out.collect({ ...event, count, recent: [...recent], rule: broadcast.rules.get('current') ?? null })
        state.count.update(count)
        state.recent.update([...recent.slice(-2), event.id])
      },
      processBroadcastElement({ version }, { broadcast }) {
        broadcast.rules.put('current', { version, count: (broadcast.rules.get('current')?.count ?? 0) + 1 })
      },
    })
  tallies.sinkTo(
    'tallies',
    sink('tallies', ({ key }) => key),
  )

  // Each key's events go to all buckets, so this exchange crosses subtasks however keys are dealt.
  const totals = tallies
    .keyBy((tally) => tally.bucket)
    .process('total', {
      state: { total: valueState() },
      processElement({ id, key, bucket, amount }, { state }, out) {
        if (id % SLOW_EVENT_PERIOD === 0) blockThread(SLOW_EVENT_DURATION_MS)
        const total = (state.total.value() ?? 0) + amount
        state.total.update(total)
        out.collect({ id, key, bucket, amount, total })
      },
    })
  totals.sinkTo(
    'totals',
    sink('totals', ({ bucket }) => bucket),
  )

  const url = process.env.DATABASE_URL
  if (url === '') return
  totals.sinkTo('inserts', postgresSink({ url, table: 'totals' }))
  totals.sinkTo('upserts', postgresSink({ url, table: 'latest_totals', key: ['bucket'] }))
}

const COUNT_AND_SUM = {
  createAccumulator: () => ({ count: 0, amount: 0 }),
  add: (record, { count, amount }) => ({ count: count + 1, amount: amount + record.amount }),
  getResult: (accumulator) => accumulator,
}

/** Calls complete out of order. */
async function fetchPrice(order) {
  await sleep(order.id % SLOW_CALL_PERIOD === 0 ? TIMEOUT_MS + 1000 : order.amount % 50)
  return { ...order, price: order.amount * 2 }
}

/** Idleness and late records are left at their defaults. offline-results.ts computes the same results. */
function buildEventTimePipeline(env, alertRules) {
  const [orders, payments] = ['orders', 'payments'].map((topic) =>
    env.fromSource(topic, source(topic), { timestamp: ({ ts }) => ts }).filter(({ product }) => product !== null),
  )
  addRuleAlerts('orders', orders, alertRules)
  const writeTo = (topic, stream, getKey) => stream.sinkTo(topic, sink(topic, getKey))

  const sums = orders
    .keyBy(({ product }) => product)
    .window(tumbling('1s'))
    .aggregate('sum', COUNT_AND_SUM)
  writeTo('sums', sums, ({ key }) => key)

  const rollups = sums
    .map(({ value }) => value)
    .keyBy(({ count }) => count)
    .window(tumbling('3s'))
    .aggregate('rollup', COUNT_AND_SUM)
  writeTo('rollups', rollups, ({ key }) => key)

  const priced = orders.keyBy(({ customer }) => customer).mapAsync(fetchPrice, { timeout: TIMEOUT_MS + 30_000 })
  writeTo('priced', priced, ({ customer }) => customer)

  const matches = priced
    .keyBy(({ product }) => product)
    .intervalJoin(
      'match',
      payments.keyBy(({ product }) => product),
      { lowerBound: '-1s', upperBound: '2s' },
      (order, payment) => ({ order: order.id, payment: payment.id }),
    )
  writeTo('matches', matches, ({ order }) => order)
}

function build(env) {
  const alertRules = env.fromSource(
    'alert-rules',
    kafkaRecordSource({ topic: `${name}-alert-rules`, format: ruleFormat() }),
  )
  buildStatePipeline(env, alertRules)
  if (process.env.STATE_ONLY !== 'true') buildEventTimePipeline(env, alertRules)
}

export default defineJob(name, build, { kafka: { clientId: name, requestTimeout: TIMEOUT_MS } })
