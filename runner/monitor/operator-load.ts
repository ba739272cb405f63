import type { OperatorMetrics } from '../../runtime/task/protocol.ts'
import type { OperatorLoad } from '../dashboard/page/api.ts'
import type { MetricsInterval } from './metrics-history.ts'
import { sum } from './sum.ts'

/** An operator that is this busy is the bottleneck. */
const MIN_BOTTLENECK_SHARE = 0.7
/** On a thread that is this busy, the busiest operator is the bottleneck, whatever its own share. */
const MIN_SATURATED_THREAD_SHARE = 0.8

export const UNKNOWN_LOAD: OperatorLoad = { rate: undefined, busyShare: undefined, backpressureShare: undefined }

/** Returns the increase of a total of the operator `name`, per millisecond. */
export function getIncreasePerMs(
  { start, end, durationMs }: MetricsInterval,
  name: string,
  getTotal: (operator: OperatorMetrics) => number,
): number {
  const [before, after] = [start, end].map(({ operators }) => operators.find((operator) => operator.name === name))
  return before && after ? Math.max(0, getTotal(after) - getTotal(before)) / durationMs : 0
}

export function computeOperatorLoad(name: string, intervals: readonly MetricsInterval[]): OperatorLoad {
  if (intervals.length === 0) return UNKNOWN_LOAD
  const listIncreases = (field: 'records' | 'backpressure'): number[] =>
    intervals.map((interval) => getIncreasePerMs(interval, name, (operator) => operator[field]))
  // The subtasks of a thread take turns to run, but wait at the same time.
  const threadShares = groupByThread(intervals).map(
    (thread) =>
      getThreadShare(name, thread) +
      Math.max(...thread.map((interval) => getIncreasePerMs(interval, name, ({ waiting }) => waiting))),
  )
  return {
    rate: sum(listIncreases('records')) * 1000,
    busyShare: Math.min(1, Math.max(...threadShares)),
    backpressureShare: Math.min(1, sum(listIncreases('backpressure')) / intervals.length),
  }
}

/** Returns the name of the operator that limits the job's throughput, or undefined if the job has spare capacity. */
export function findBottleneck(
  loads: ReadonlyMap<string, OperatorLoad>,
  intervals: readonly MetricsInterval[],
): string | undefined {
  const names = [...loads.keys()]
  const [busiest] = names.toSorted((a, b) => (loads.get(b)!.busyShare ?? 0) - (loads.get(a)!.busyShare ?? 0))
  if (busiest === undefined || loads.get(busiest)!.busyShare! >= MIN_BOTTLENECK_SHARE) return busiest
  const isSaturated = (thread: MetricsInterval[]): boolean =>
    sum(thread[0]!.end.operators.map(({ name }) => getThreadShare(name, thread))) >= MIN_SATURATED_THREAD_SHARE
  return groupByThread(intervals).some(isSaturated) ? busiest : undefined
}

function getThreadShare(name: string, thread: readonly MetricsInterval[]): number {
  return sum(thread.map((interval) => getIncreasePerMs(interval, name, ({ busy }) => busy)))
}

function groupByThread(intervals: readonly MetricsInterval[]): MetricsInterval[][] {
  return [...Map.groupBy(intervals, ({ end }) => end.threadId).values()]
}
