import { expect, test } from '@jest/globals'
import { renderChart } from './chart.ts'
import { groupByWorkload, mergeRows } from './results.ts'
import { replaceSection, formatResultsTable } from './tables.ts'

const createResult = (system, recordsPerSecond, recordsPerCpuSecond) => ({
  workload: 'alerts-json',
  system,
  recordsPerSecond,
  recordsPerCpuSecond,
  peakRssBytes: 2e8,
})

const comparisons = groupByWorkload([
  createResult('kafka-streams-memory', 4000, 500),
  createResult('flink-heap', 1000, 1000),
  createResult('millrace-heap', 3000, 2000),
])

test('compares each metric with the peer that is best at it', () => {
  expect(formatResultsTable(comparisons).split('\n').slice(2)).toEqual([
    '| Alerts, JSON, 10,000 keys | millrace-heap | 3,000 (**0.75×**) | 2,000 (**2.00×**) | 200 |',
    '|  | flink-heap | 1,000 | 1,000 | 200 |',
    '|  | kafka-streams-memory | 4,000 | 500 | 200 |',
  ])
})

test('draws bars in proportion', () => {
  const widths = [...renderChart(comparisons).matchAll(/y="-12" width="(\d+)"/g)].map(([, width]) => Number(width))
  expect(widths).toEqual([490, 245, 123])
})

test('merges new rows in place and keeps the others', () => {
  const isB = (row) => row.startsWith('b')
  expect(mergeRows(['a', 'b1', 'b2', 'c'], ['b3'], isB)).toEqual(['a', 'b3', 'c'])
  expect(mergeRows(['a'], ['b1'], isB)).toEqual(['a', 'b1'])
})

test('rewrites only the marked section, and rejects a page without it', () => {
  expect(replaceSection('a <!-- x -->old<!-- /x --> b', 'x', '$&')).toBe('a <!-- x -->\n\n$&\n\n<!-- /x --> b')
  expect(() => replaceSection('a', 'x', '')).toThrow('<!-- x -->')
})
