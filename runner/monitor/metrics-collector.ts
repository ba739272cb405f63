import { raceWithSignal } from '../../core/util/abortable.ts'
import type { MetricsRequest, SubtaskMetrics } from '../../runtime/task/protocol.ts'
import { MetricsHistory, type MetricsInterval } from './metrics-history.ts'
import type { Runner } from './monitored-job.ts'

/** A thread that is blocked in a handler must not delay the response for longer. */
export const METRICS_TIMEOUT_MS = 2000
/** A response that came after its timeout still tells which operator is slow, until it is this old. */
const MAX_LATE_RESPONSE_AGE_MS = 30_000

export interface RunnerMetrics {
  /** Undefined if the runner did not respond in time. */
  readonly subtasks: readonly SubtaskMetrics[] | undefined
  /** One for each subtask, or none if any is unknown. */
  readonly intervals: readonly MetricsInterval[]
}

/** Requests the metrics of one runner, one request at a time, so that they do not pile up at a blocked thread. */
export class MetricsCollector {
  private readonly histories = new Map<number, MetricsHistory>()
  private pending: Promise<SubtaskMetrics[]> | undefined
  private respondedAt = -Infinity

  constructor(private readonly runner: Runner) {}

  async collect(): Promise<RunnerMetrics> {
    this.pending ??= this.request().finally(() => (this.pending = undefined))
    const subtasks = await raceWithSignal(this.pending, AbortSignal.timeout(METRICS_TIMEOUT_MS)).catch(() => undefined)
    const intervals = Array.from(this.histories.values(), ({ interval }) => interval)
    const isRecent = performance.now() - this.respondedAt < MAX_LATE_RESPONSE_AGE_MS
    return { subtasks, intervals: isRecent && intervals.every((interval) => interval !== undefined) ? intervals : [] }
  }

  private async request(): Promise<SubtaskMetrics[]> {
    const subtasks = await this.runner.getMetrics({ measuresLag: true })
    this.respondedAt = performance.now()
    if (subtasks.length === 0) this.histories.clear()
    for (const metrics of subtasks)
      this.histories.getOrInsertComputed(metrics.subtask, () => new MetricsHistory()).add(metrics)
    return subtasks
  }
}

/** Returns the metrics of each runner, which are empty if it does not respond within `timeoutMs`. */
export function collectMetrics(
  runners: readonly Runner[],
  timeoutMs = METRICS_TIMEOUT_MS,
  request?: MetricsRequest,
): Promise<SubtaskMetrics[][]> {
  const timeout = AbortSignal.timeout(timeoutMs)
  return Promise.all(runners.map((runner) => raceWithSignal(runner.getMetrics(request), timeout).catch(() => [])))
}
