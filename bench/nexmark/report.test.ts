import { expect, test } from '@jest/globals'
import { formatNexmarkTable } from './report.ts'

const createResult = (query, system, parallelism, recordsPerSecond, recordsPerCpuSecond) => ({
  query,
  system,
  parallelism,
  recordsPerSecond,
  recordsPerCpuSecond,
  peakRssBytes: 0,
})

test('systems are compared at equal parallelism, and the mean covers the queries that both have run', () => {
  const table = formatNexmarkTable([
    createResult('q1', 'millrace-heap', 1, 800, 800),
    createResult('q1', 'flink-heap', 1, 50, 400),
    createResult('q1', 'flink-heap', 2, 100, 200),
    createResult('q2', 'millrace-heap', 1, 100, 100),
    createResult('q2', 'flink-heap', 1, 200, 50),
    createResult('q3', 'millrace-heap', 1, 100, 100),
    createResult('q1', 'millrace-redis', 1, 100, 100),
  ])
  expect(table.split('\n').slice(2)).toEqual([
    '| millrace-heap against flink-heap, parallelism 1 | q1 | 800 | 50 | **16.00×** | 800 | 400 | **2.00×** |',
    '|  | q2 | 100 | 200 | **0.50×** | 100 | 50 | **2.00×** |',
    '|  | Geometric mean of 2 of 14 |  |  | **2.83×** |  |  | **2.00×** |',
  ])
})
