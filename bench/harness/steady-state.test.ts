import { expect, test } from '@jest/globals'
import { computePercentile } from './statistics.ts'
import { mergeCommits, computeRates, findSteadySpan } from './steady-state.ts'

const usage = [
  { at: 0, cpu: 0, compiler: 0 },
  { at: 20_000, cpu: 40, compiler: 0 },
]

/** A partition that commits each second, and does 100 records a second after five slow seconds. */
const createProgress = (offsetMs) =>
  Array.from({ length: 15 }, (_, second) => {
    const at = 1000 * (second + 1) + offsetMs
    return { at, records: Math.min(at, 5000) / 100 + Math.max(at - 5000, 0) / 10 }
  })

test.each([0, 100, 400, 700])('finds the warm rate of partitions that commit %i ms apart', (offsetMs) => {
  const progress = [createProgress(0), createProgress(offsetMs)]
  const rates = computeRates(findSteadySpan(progress, 6000), progress, usage)
  expect(rates.recordsPerSecond).toBeCloseTo(200)
  expect(rates.recordsPerCpuSecond).toBeCloseTo(100)
})

test("excludes the time of a JVM's compilers", () => {
  const progress = [createProgress(0)]
  const compiling = [usage[0], { ...usage[1], compiler: 20 }]
  expect(computeRates(findSteadySpan(progress, 6000), progress, compiling).recordsPerCpuSecond).toBeCloseTo(100)
})

test('excludes the wait for the last commit', () => {
  const curve = createProgress(0)
  curve.push({ at: 16_000, records: curve.at(-1).records + 1 })
  expect(findSteadySpan([curve], 6000)).toEqual({ from: 9000, to: 15_000 })
})

test('keeps a warm-up when the input ends early', () => {
  expect(findSteadySpan([createProgress(0).slice(0, 7)], 6000)).toEqual({ from: 3000, to: 6000 })
})

test.each([1, 2, 3])('finds no steady state in %i commits', (count) => {
  expect(findSteadySpan([createProgress(0).slice(0, count)], 6000)).toBeUndefined()
})

test('merges the commits of one checkpoint, within a bounded window', () => {
  const getMergedTimes = (times) => mergeCommits(times.map((at) => ({ at, records: at }))).map((point) => point.at)
  expect(getMergedTimes([1000, 1030, 2000, 2020, 2050])).toEqual([1030, 2050])
  expect(getMergedTimes([0, 100, 200, 300, 400, 500, 600])).toEqual([200, 500, 600])
})

test('ranks percentiles by value', () => {
  const descending = Array.from({ length: 200 }, (_, index) => 200 - index)
  expect([computePercentile(descending, 50), computePercentile(descending, 99)]).toEqual([100, 198])
})
