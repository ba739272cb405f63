import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, tumbling } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createOpenAlertReader, evaluateRules, parseRule } from 'millrace/rules'
import { createTestDriver } from '../runtime/test-support/drive.ts'
import { toKeyState } from './groups/key-state.ts'
import { keyStateSerializer } from './groups/serializer.ts'
import { MAX_PENDING_SEQUENCES } from './limits.ts'
import { defineRulesJob } from './test-support/job.ts'
import { RulesModel } from './test-support/model.ts'

const ABOVE_30 = { groupBy: ['id'], value: 'vc', threshold: { operator: '>', value: 30 } }

async function startJob(rules: object, { maxOutOfOrderness = 0, ...options }: any = {}) {
  const driver = await createTestDriver(defineRulesJob(maxOutOfOrderness), options)
  await driver.send('rules', ...Object.entries(rules).map(([key, value]) => ({ key, value })))
  const listTransitions = () =>
    driver.output<any>('alerts').map(({ status, time, value, reason }) => [reason ?? status, time, value])
  return { driver, listTransitions }
}

const reading = (ts: number, vc?: number, id: unknown = 'a') => ({ id, ts, vc })

test('a group gets all its records when the router stops bundling because of many groups', async () => {
  const driver = await createTestDriver(defineRulesJob(10))
  const threshold = { operator: '>', value: 5 }
  await driver.send('rules', {
    key: 'sum',
    value: { groupBy: ['id'], value: 'vc', aggregate: 'sum', window: 100, threshold },
  })
  await driver.send('records', { id: 'x', ts: 1, vc: 6 })
  for (let round = 0; round < 4; round++)
    await driver.send('records', ...Array.from({ length: 7000 }, (_, index) => ({ id: index, ts: 1, vc: 0 })))
  await driver.send('records', { id: 'x', ts: 1, vc: 1 }, { id: 'x', ts: 2, vc: -3 })
  await driver.finish()
  expect(driver.output('alerts')).toMatchObject([
    { status: 'firing', time: 1, value: 7 },
    { status: 'resolved', time: 2, value: 4 },
  ])
})

test('an alert has exactly the documented fields', async () => {
  const rule = { ...ABOVE_30, labels: { severity: 'critical' } }
  const { driver } = await startJob({ high: rule })
  await driver.send('records', reading(5, 31))
  await driver.send('rules', { key: 'high', value: null })
  const common = { ruleId: 'high', ruleVersion: parseRule(rule).version, group: { id: 'a' }, time: 5, value: 31 }
  expect(driver.output('alerts')).toStrictEqual([
    { ...common, labels: rule.labels, status: 'firing' },
    { ...common, labels: rule.labels, status: 'resolved', reason: 'rule-deleted' },
  ])
})

test('group values keep their types, and stay distinct', async () => {
  const ids = ['1', 1, true, null, '', '\0["1"]', 2n ** 64n, ['1'], { a: 1 }, 'null']
  for (const match of [{}, { vc: 31 }]) {
    const { driver } = await startJob({ high: { ...ABOVE_30, match } })
    await driver.send('records', ...ids.map((id) => reading(1, 31, id)), reading(1, 31, 1n), { ts: 1, vc: 31 })
    expect(driver.output<any>('alerts').map(({ group }) => group.id)).toEqual(ids)
  }
})

test('field paths reach nested fields, list elements and names with dots', async () => {
  const groupBy = ['device.id', 'host.name', 'tags.1']
  const { driver } = await startJob({ high: { ...ABOVE_30, groupBy, match: { 'device.site': 'north' } } })
  await driver.send('records', { ts: 1, vc: 31, device: { id: 7, site: 'north' }, 'host.name': 'h', tags: ['x', 'y'] })
  expect(driver.output<any>('alerts')[0].group).toEqual({ 'device.id': 7, 'host.name': 'h', 'tags.1': 'y' })
})

test('an invalid rule is reported once, and leaves the previous version in force', async () => {
  const { driver, listTransitions } = await startJob({ high: ABOVE_30 }, { parallelism: 2 })
  await driver.send(
    'rules',
    { key: 'high', value: { ...ABOVE_30, threshold: { operator: '=', value: 1 } } },
    { key: null, value: ABOVE_30 },
    { key: 'high' },
  )
  await driver.send('records', reading(1, 31))
  expect(listTransitions()).toEqual([['firing', 1, 31]])
  expect(driver.output<any>('invalid').map(({ ruleId, field }) => [ruleId, field])).toEqual([
    ['high', 'threshold.operator'],
    [null, 'key'],
    ['high', 'rule'],
  ])
})

test('a key holds no state once its groups are inactive and empty, or their rule is deleted', async () => {
  const average = { ...ABOVE_30, aggregate: 'avg', window: 60 }
  const { driver } = await startJob({ high: ABOVE_30, average, silent: { groupBy: ['id'], absentFor: 1000 } })
  await driver.send('records', ...Array.from({ length: 100 }, (_, ts) => reading(ts, ts === 3 ? 40 : 1)))
  await driver.send('records', reading(200, 1, 'b'))
  await driver.checkpoint()
  const { groups } = await driver.getState('evaluate', 'a')
  expect(toKeyState(keyStateSerializer.deserialize(groups)).groups).toHaveLength(1)
  await driver.send('rules', { key: 'silent', value: null })
  expect(Object.values((await driver.getState('evaluate', 'a')) ?? {}).filter((value) => value !== undefined)).toEqual(
    [],
  )
})

test('open alerts can be read from state', async () => {
  const { driver } = await startJob({ high: ABOVE_30 })
  await driver.send('records', reading(1, 31), reading(2, 35))
  const { definition, version } = parseRule(ABOVE_30)
  expect(createOpenAlertReader([['high', definition]])('a', await driver.getState('evaluate', 'a'))).toEqual([
    { ruleId: 'high', ruleVersion: version, group: { id: 'a' }, time: 1, value: 35, labels: {} },
  ])
})

test('rounding errors leave the window with the records that caused them', async () => {
  const sum = { ...ABOVE_30, aggregate: 'sum', window: 10, threshold: { operator: '>', value: 1 } }
  const { driver, listTransitions } = await startJob({ sum })
  await driver.send('records', reading(0, 1e20), reading(5, 1), reading(100, 0))
  expect(listTransitions()).toEqual([
    ['firing', 0, 1e20],
    ['resolved', 10, 1],
  ])
})

describe('the end of input', () => {
  test('evaluates every subtask up to the newest timestamp, even of a record that matches no rule', async () => {
    const silent = { match: { vc: 1 }, groupBy: ['id'], absentFor: 10 }
    const { driver } = await startJob({ silent }, { parallelism: 3, maxOutOfOrderness: 1000 })
    await driver.send('records', ...Array.from({ length: 12 }, (_, ts) => reading(ts, 1, `s${ts}`)), reading(19, 0))
    await driver.finish()
    expect(
      driver
        .output<any>('alerts')
        .map(({ time }) => time)
        .sort((a, b) => a - b),
    ).toEqual([10, 11, 12, 13, 14, 15, 16, 17, 18, 19])
  })
})

describe('a late record', () => {
  const count = { aggregate: 'count', window: 100, threshold: { operator: '>', value: 1 } }

  test('is reported once however many groupings it has, and still meets the rules that do not wait', async () => {
    const rules = { all: count, byId: { ...count, groupBy: ['id'] }, high: ABOVE_30 }
    const { driver, listTransitions } = await startJob(rules, { parallelism: 2 })
    await driver.send('records', reading(50, 0), reading(10, 31))
    await driver.finish()
    expect(driver.output('late')).toEqual([reading(10, 31)])
    expect(listTransitions()).toEqual([['firing', 10, 31]])
  })

  test.each([
    [undefined, [expect.objectContaining({ operatorId: 'alerts', value: reading(10, 0), watermark: 49 })]],
    ['drop', []],
  ])('with lateData %s', async (lateData: any, expected) => {
    const driver = await createTestDriver(
      defineJob('late', (env) => {
        const records = env.fromSource('records', iterableSource<any>([]), { timestamp: ({ ts }) => ts })
        const rules = env.fromSource('rules', iterableSource<any>([]))
        evaluateRules(
          'alerts',
          records.keyBy(({ id }) => id),
          rules,
          { lateData },
        ).print()
      }),
    )
    await driver.send('rules', { key: 'count', value: count })
    await driver.send('records', reading(50, 0), reading(10, 0))
    expect(driver.getLateRecords()).toEqual(expected)
  })
})

test('the results of a window are not late for the rules', async () => {
  const driver = await createTestDriver(
    defineJob('windows', (env) => {
      const counts = env
        .fromSource('records', iterableSource<any>([]), { timestamp: ({ ts }) => ts })
        .keyBy(({ id }) => id)
        .window(tumbling(10))
        .process('count', (values) => values.length * 20)
      evaluateRules('alerts', counts, env.fromSource('rules', iterableSource<any>([]))).print('out')
    }),
  )
  await driver.send('rules', { key: 'high', value: { ...ABOVE_30, groupBy: ['key'], value: 'value', for: 5 } })
  await driver.send('records', reading(1), reading(2), reading(100))
  expect(driver.getLateRecords()).toEqual([])
  expect(driver.output('out')).toEqual([expect.objectContaining({ status: 'firing', time: 14, value: 40 })])
})

describe('a busy group', () => {
  async function compareWithModel(rules: object, records: object[], maxOutOfOrderness: number, batchSize: number) {
    const { driver } = await startJob(rules, { maxOutOfOrderness })
    const model = new RulesModel(maxOutOfOrderness)
    for (const [id, rule] of Object.entries(rules)) model.setRule(id, rule)
    for (let start = 0; start < records.length; start += batchSize) {
      if (start === 3 * batchSize) await driver.checkpoint().then(() => driver.restart())
      for (const record of records.slice(start, start + batchSize)) model.addRecord(record)
      await driver.send('records', ...records.slice(start, start + batchSize))
      expect(driver.output('alerts')).toHaveLength(model.alerts.length)
    }
    model.finish()
    await driver.finish()
    const groupByRule = (alerts) => Map.groupBy<string, any>(alerts, ({ ruleId }) => ruleId)
    expect(groupByRule(driver.output('alerts'))).toEqual(groupByRule(model.alerts))
    return new Set(model.alerts.map(({ ruleId }) => ruleId))
  }

  // With 30 records for each step of time, a queue outgrows its array and overflows.
  test.each([
    { recordsPerStep: 1, maxDelay: 5, batchSize: 4, firedRuleCount: 11 },
    { recordsPerStep: 1, maxDelay: 0, batchSize: 4, firedRuleCount: 11 },
    { recordsPerStep: 30, maxDelay: 12, batchSize: 30, firedRuleCount: 9 },
  ])('has each alert as soon as the watermark passes it, although it is evaluated in batches: %j', async (options) => {
    const { recordsPerStep, maxDelay, batchSize, firedRuleCount } = options
    const steps = await fc.sample(fc.tuple(fc.nat(99), fc.nat(2), fc.nat(maxDelay)), {
      seed: 1,
      numRuns: 1500,
      unbiased: true,
    })
    let time = 0
    // The level drifts, so that each aggregate is sometimes far from its threshold and sometimes crosses it.
    const records = steps.map(([noise, gap, delay], index) =>
      reading(
        (time += index % recordsPerStep === 0 ? gap * (index % 400 > 300 ? 3 : 1) : 0) - delay,
        Math.round(100 * Math.sin(index / 50)) + noise - 50,
      ),
    )
    const limits = { count: 30, sum: 500, avg: 20, min: -30, max: 40 }
    const rules = Object.entries(limits).flatMap(([aggregate, value]) =>
      ['>', '<='].map((operator) => [
        aggregate + operator,
        { ...ABOVE_30, aggregate, window: recordsPerStep > 1 ? 5 : 50, threshold: { operator, value } },
      ]),
    )
    rules.push(['silent', { groupBy: ['id'], absentFor: 5 }])
    const firedIds = await compareWithModel(Object.fromEntries(rules), records, maxDelay, batchSize)
    expect(firedIds.size).toBe(firedRuleCount)
  })

  test('keeps thousands of waiting records in order', async () => {
    const delays = await fc.sample(fc.nat(400), { seed: 2, numRuns: 4000, unbiased: true })
    const records = delays.map((delay, index) => reading((index >> 3) - delay, delay % 50))
    expect((await compareWithModel({ high: { ...ABOVE_30, for: 1 } }, records, 400, 500)).size).toBe(1)
  })

  test('keeps a limited number of partial matches', async () => {
    const sequence = [{ match: { vc: 1 } }, { match: { vc: 2 }, absent: true }]
    const { driver } = await startJob({ unanswered: { sequence, within: '1h' } })
    await driver.send('records', ...Array.from({ length: MAX_PENDING_SEQUENCES + 5 }, (_, ts) => reading(ts, 1)))
    await driver.send('records', reading(10_000_000, 0))
    expect(driver.output('alerts')).toHaveLength(MAX_PENDING_SEQUENCES)
  })
})
