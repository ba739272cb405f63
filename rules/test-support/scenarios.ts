import { expect } from '@jest/globals'
import * as fc from 'fast-check'
import { testDriver, type TestDriverOptions } from 'millrace/testing'
import { defineRulesJob } from './job.ts'
import { CONDITIONS, RulesModel, VALUES } from './model.ts'

const RULE_IDS = ['a', 'b', 'c', 'd']

const integer = (min, max) => fc.integer({ min, max })
const withOptional = (required, optional) =>
  fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required), noNullPrototype: true })
const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 2 }, { arbitrary, weight: 1 })

const filterFields = {
  match: rarely(
    fc.constantFrom({ site: 'north' }, { id: 'x' }, { id: ['x', 7] }, { id: 'y', site: ['north', 'south'] }),
  ),
  where: rarely(fc.constantFrom(...Object.keys(CONDITIONS))),
}
const threshold = fc
  .tuple(fc.constantFrom('>', '>=', '<', '<='), integer(0, 9), rarely(integer(0, 3)))
  .map(([operator, value, gap]) => ({
    operator,
    value,
    resolveValue: gap === undefined ? undefined : operator[0] === '>' ? value - gap : value + gap,
  }))
const editableFields = { threshold, for: rarely(integer(0, 12)), labels: rarely(fc.record({ level: integer(1, 3) })) }
const value = fc.constantFrom(...Object.keys(VALUES))
const aggregate = fc.constantFrom('count', 'sum', 'avg', 'min', 'max')
const step = fc.oneof(
  fc.record(filterFields),
  fc.subarray([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], { minLength: 3 }).map((vc) => ({ match: { vc } })),
)
const sequence = fc
  .tuple(fc.array(step, { minLength: 1, maxLength: 3 }), rarely(step))
  .map(([steps, absentStep]) => (absentStep ? [...steps, { ...absentStep, absent: true }] : steps))

const rule = fc
  .tuple(
    fc.record({ ...filterFields, groupBy: fc.constantFrom([], ['id'], ['id'], ['site'], ['site', 'id']) }),
    fc.oneof(
      fc.record({ ...editableFields, value }),
      fc.record({ ...editableFields, value, aggregate, window: integer(8, 70), resolution: rarely(integer(3, 8)) }),
      fc.record({ ...editableFields, aggregate: fc.constant('count'), window: integer(1, 30) }),
      fc.record({ absentFor: integer(1, 20) }),
      fc.record({ sequence, within: integer(1, 30) }),
    ),
  )
  .map((parts) => Object.assign({}, ...parts))

const record = fc.record({
  id: fc.constantFrom('x', 'x', 'y', 7, '7'),
  site: fc.constantFrom('north', 'north', 'south', null, undefined),
  vc: fc.option(integer(0, 9), { nil: undefined, freq: 15 }),
  gap: fc.constantFrom(0, 0, 1, 1, 2, 3, 5, 20),
  delay: fc.constantFrom(0, 0, 0, 0, 1, 3, 8),
})

const ruleId = fc.constantFrom(...RULE_IDS)
const setRule = fc.record({ kind: fc.constant('set'), ruleId, rule, overrides: rarely(ruleId) })
const action = fc.oneof(
  {
    weight: 8,
    arbitrary: fc.record({ kind: fc.constant('send'), records: fc.array(record, { maxLength: 20, size: 'max' }) }),
  },
  { weight: 1, arbitrary: setRule },
  { weight: 3, arbitrary: withOptional({ kind: fc.constant('edit'), ruleId }, editableFields) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom('delete', 'resend', 'invalidate'), ruleId }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('checkpoint') }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('restart'), parallelism: integer(1, 3) }) },
)

/** Random rules and records, with rule changes, checkpoints, crashes and rescales between any two batches. */
export const arbitraryScenario = fc.record({
  parallelism: integer(1, 3),
  maxOutOfOrderness: fc.constantFrom(0, 3, 10),
  startTime: fc.constantFrom(-40, 0, 1_700_000_000_000),
  actions: fc
    .tuple(fc.array(setRule, { minLength: 4, maxLength: 4 }), fc.array(action, { minLength: 10, maxLength: 40 }))
    .map((lists) => lists.flat()),
})

/** Removes the properties that are undefined, as JSON does. */
const toJson = (value) => JSON.parse(JSON.stringify(value))

/** Order is defined only within one rule and group. */
function groupAlerts(alerts) {
  return { ...Object.groupBy(toJson(alerts), ({ ruleId, group }) => JSON.stringify([ruleId, group])) }
}

function getNextRule({ kind, ruleId, rule, overrides, ...edit }, currentRule) {
  if (kind === 'set') return toJson({ ...rule, overrides: overrides === ruleId ? undefined : overrides })
  if (kind === 'delete' || !currentRule) return null
  return kind === 'resend'
    ? currentRule
    : toJson({ ...currentRule, ...(currentRule.threshold ? edit : { labels: edit.labels }) })
}

/** Runs a scenario on the test driver and on the model, and compares their output. Returns the alerts. */
export async function checkScenario(scenario, options: TestDriverOptions = {}) {
  const { parallelism, maxOutOfOrderness, actions } = scenario
  const model = new RulesModel(maxOutOfOrderness)
  const driver = await testDriver(defineRulesJob(maxOutOfOrderness), { ...options, parallelism })
  const rules = new Map()
  let time = scenario.startTime
  try {
    for (const action of actions) {
      if (action.kind === 'checkpoint') await driver.checkpoint()
      else if (action.kind === 'restart') await driver.restart({ parallelism: action.parallelism })
      else if (action.kind === 'invalidate') await driver.send('rules', { key: action.ruleId, value: { value: '(' } })
      else if (action.kind === 'send') {
        const records = action.records.map(({ gap, delay, ...fields }) =>
          toJson({ ...fields, ts: (time += gap) - delay }),
        )
        for (const record of records) model.addRecord(record)
        await driver.send('records', ...records)
      } else {
        const rule = getNextRule(action, rules.get(action.ruleId))
        rules.set(action.ruleId, rule)
        model.setRule(action.ruleId, rule)
        await driver.send('rules', { key: action.ruleId, value: rule })
      }
      // Each alert is due as soon as the watermark has passed it.
      expect(driver.output('alerts')).toHaveLength(model.alerts.length)
    }
    model.finish()
    await driver.finish()
    expect(groupAlerts(driver.output('alerts'))).toEqual(groupAlerts(model.alerts))
    const sortRecords = (records) => records.map((record) => JSON.stringify(record)).sort()
    expect(sortRecords(driver.output('late'))).toEqual(sortRecords(model.lateRecords))
    expect(driver.output('invalid')).toHaveLength(actions.filter(({ kind }) => kind === 'invalidate').length)
    return model.alerts
  } finally {
    await driver.close()
  }
}
