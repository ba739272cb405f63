import { expect, test } from '@jest/globals'
import { OperatorMetricRegistry } from '../../runtime/metrics/metric-registry.ts'
import { mergeStatistics } from '../monitor/statistics.ts'
import { LabelLimiter, MAX_LABEL_VALUES, OTHER_ROWS } from './label-limiter.ts'
import { createStatisticsView } from './statistics-view.ts'

const columns = { matches: 'counter', open: 'gauge', version: 'text', invalid: 'warning' } as const

/** Each argument holds the rows of one subtask. */
function createTable(...subtasks: [string, any][][]) {
  const snapshots = subtasks.flatMap((rows) => {
    const registry = new OperatorMetricRegistry('alerts')
    registry.registerStatistics({ name: 'rule', columns, collect: () => rows })
    return registry.collectStatistics()
  })
  return mergeStatistics(snapshots)[0]
}

const createRows = (count: number, matches: number) =>
  Array.from({ length: count }, (_, index): [string, any] => [`rule-${index}`, { matches, open: 1 }])

test('rows are merged over subtasks, and those with a warning come first', () => {
  const table = createTable(
    [
      ['__proto__', { matches: 1, open: -1, version: '' }],
      ['bad', { invalid: 'window is missing' }],
    ],
    [['__proto__', { matches: 2, open: 3, version: 'v1' }]],
  )
  expect(createStatisticsView(table, '')).toMatchObject({
    rows: [
      ['bad', [null, null, null, 'window is missing']],
      ['__proto__', [3, 2, 'v1', null]],
    ],
    warningCount: 1,
  })
})

test('the newest of many rows is listed, and any other is found by a search', () => {
  const table = createTable(createRows(5000, 1))
  expect(createStatisticsView(table, '').rows[0][0]).toBe('rule-4999')
  expect(createStatisticsView(table, 'rule-1').rows[0][0]).toBe('rule-1')
  expect(createStatisticsView(table, 'RULE-123')).toMatchObject({ matchCount: 11, rowCount: 5000 })
})

test('the number of label values is bounded, and the sum of the other rows does not fall when some are deleted', () => {
  const limiter = new LabelLimiter()
  const rows = limiter.limitRows(createTable(createRows(MAX_LABEL_VALUES + 500, 2)))
  expect(rows.size).toBe(MAX_LABEL_VALUES + 1)
  expect(Object.fromEntries(rows.get(OTHER_ROWS)!)).toEqual({ matches: 1000, open: 500 })
  const laterRows = limiter.limitRows(createTable(createRows(MAX_LABEL_VALUES + 100, 3).slice(50)))
  expect(Object.fromEntries(laterRows.get(OTHER_ROWS)!)).toEqual({ matches: 1100, open: 100 })
})

test('a function that throws makes its figure unknown, and an invalid name is refused', () => {
  const registry = new OperatorMetricRegistry('alerts')
  const fail = () => JSON.parse('{')
  registry.gauge('size', fail)
  registry.registerStatistics({ name: 'rule', columns, collect: fail })
  expect(registry.readGauges()).toEqual({ size: NaN })
  expect(registry.collectStatistics()).toMatchObject([{ rows: [], error: expect.stringContaining('JSON') }])
  expect(() => registry.gauge('a"b', () => 1)).toThrow('cannot name a gauge')
})
