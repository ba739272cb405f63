import { expect, test } from '@jest/globals'
import { escapeControlCharacters } from './control-characters.ts'
import type { Sample } from './sample.ts'
import { describeStatus } from './status.ts'

const createSample = (overrides: Partial<Sample>) =>
  ({
    time: 10_000,
    phase: 'running',
    issues: [],
    lastCheckpoint: { id: 7, time: 8000 },
    restored: { groups: 0, bytes: 0 },
    records: 30_000,
    rate: 48_000,
    lag: 1250,
    ...overrides,
  }) as Sample

test('a running job shows its rate, lag and last checkpoint', () => {
  expect(describeStatus(createSample({}))).toBe('running · 48K records/s · lag 1.3K · checkpoint 7, 2s ago · 30K read')
})

test('a backlog shows the bottleneck and the time to catch up', () => {
  const lagTrend = { direction: 'falling', recordsPerSecond: -10, catchUpMs: 125_000 } as const
  expect(describeStatus(createSample({ lagTrend, bottleneck: 'enrich' }))).toContain(
    'lag 1.3K, caught up in 2m · bottleneck enrich',
  )
})

test('unknown figures are not shown as zero', () => {
  const issues = [{ kind: 'unresponsive', severity: 'error', summary: 'not responding', message: '' }] as const
  const unknown = { records: undefined, rate: undefined, lag: undefined, isLagPartial: true }
  expect(describeStatus(createSample({ ...unknown, issues }))).toBe(
    'running, not responding · ? records/s · lag ? · checkpoint 7, 2s ago',
  )
})

test('a restore shows its progress', () => {
  const restoring = createSample({ phase: 'restoring', restored: { groups: 32, bytes: 5e6 } })
  expect(describeStatus(restoring)).toBe('restoring · 32 of 128 key groups · 5 MB')
})

test('control characters are escaped', () => {
  expect(escapeControlCharacters('é\x1b[2J\n')).toBe('é\\x1b[2J\\x0a')
})
