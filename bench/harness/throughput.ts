import type { Bench, BenchOptions } from './bench.ts'
import { computeMedian } from './statistics.ts'
import {
  computeCompilerShare,
  mergeCommits,
  computeRates,
  findSteadySpan,
  type Rates,
  type Span,
} from './steady-state.ts'
import { Trial, type TrialPlan } from './trial.ts'

export interface Throughput extends Rates {
  peakRssBytes: number
}

/** A JVM whose compilers take more of its CPU time than this is still warming up. */
const MAX_WARM_COMPILER_SHARE = 0.05
/** Ends a warm-up. It is lower, since the span that is finally measured may differ a little from the one that was judged. */
const WARM_UP_END_COMPILER_SHARE = 0.04
/** A JVM's warm-up is extended to at most this multiple of `--warm-up`. */
export const MAX_WARM_UP_FACTOR = 8

/** Runs a system over a backlog until it has been warm for long enough or the backlog ends, and checks its output. */
export function measureThroughput(
  bench: Bench,
  plan: TrialPlan,
  startOptions: Parameters<Trial['start']>[0] = {},
  waitForOtherRuns: () => Promise<unknown> = async () => {},
): Promise<Throughput> {
  return Trial.run(bench, plan, async (trial) => {
    await trial.computeExpectedOutput()
    await trial.start(startOptions)
    const completeResult = await trial.drain(() => hasRunLongEnough(trial, bench.options))
    await trial.process.kill()
    await waitForOtherRuns()
    const result = completeResult ?? (await trial.checkOutputAfterKill())

    const progress = result.progress.map(mergeCommits)
    const steady = findSteadySpan(progress, bench.options.stretch * 1000)
    const span = steady ?? { from: trial.startedAt, to: trial.commits.at(-1)!.at }
    if (result.skippedAt !== null && result.skippedAt <= span.to) throw trial.createError('skipped output records')

    const rates = computeRates(span, progress, trial.usage)
    const notes = [
      `${result.checked} outputs correct${completeResult ? ', none missing' : ' before the time limit'}`,
      describeSpan(steady),
    ]
    logRun(plan.system, startOptions.parallelism, notes, rates, computeCompilerShare(span, trial.usage))
    return { ...rates, peakRssBytes: trial.peakRssBytes }
  })
}

/**
 * Measures several runs at the same time. No output is checked until all have stopped, since the driver serves one request
 * at a time: a check would interrupt the sampling of the others, which would then be measured over a later stretch.
 */
export function measureConcurrently(runs: readonly (readonly [Bench, TrialPlan])[]): Promise<Throughput[]> {
  const stops = runs.map(() => Promise.withResolvers<void>())
  const allStopped = Promise.all(stops.map(({ promise }) => promise))
  return Promise.all(
    runs.map(([bench, plan], index) => {
      const { resolve } = stops[index]!
      const waitForOtherRuns = (): Promise<unknown> => {
        resolve()
        return allStopped
      }
      return measureThroughput(bench, plan, {}, waitForOtherRuns).finally(resolve)
    }),
  )
}

export function describeSpan(steady: Span | undefined): string {
  return steady ? `measured for ${Math.round(steady.to - steady.from)} ms` : 'TOO SHORT: measured from process start'
}

export function logRun(
  system: string,
  parallelism: number | undefined,
  notes: readonly string[],
  { recordsPerSecond, recordsPerCpuSecond }: Rates,
  compilerShare: number,
): void {
  const parts = [
    ...notes,
    `${Math.round(recordsPerSecond)} a second, ${Math.round(recordsPerCpuSecond)} per CPU-second`,
    `JIT ${(100 * compilerShare).toFixed(1)}%${compilerShare > MAX_WARM_COMPILER_SHARE ? ', NOT WARM' : ''}`,
  ]
  console.error(`  ${system}${parallelism ? ` at ${parallelism}` : ''}: ${parts.join('; ')}`)
}

export function computeMedians(runs: Throughput[]): Throughput {
  const getMedian = (metric: keyof Throughput): number => Math.round(computeMedian(runs.map((run) => run[metric])))
  return {
    recordsPerSecond: getMedian('recordsPerSecond'),
    recordsPerCpuSecond: getMedian('recordsPerCpuSecond'),
    peakRssBytes: getMedian('peakRssBytes'),
  }
}

function hasRunLongEnough({ commits, usage }: Trial, { warmUp, stretch }: BenchOptions): boolean {
  const measured = findSteadySpan([mergeCommits(commits)], stretch * 1000)
  if (!measured) return false
  const warmUpSeconds = (measured.from - commits[0]!.at) / 1000
  return (
    warmUpSeconds >= MAX_WARM_UP_FACTOR * warmUp ||
    (warmUpSeconds >= warmUp && computeCompilerShare(measured, usage) <= WARM_UP_END_COMPILER_SHARE)
  )
}
