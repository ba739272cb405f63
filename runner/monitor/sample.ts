import type { CheckpointSummary, RestoreProgress } from '../../runtime/checkpoint/coordinator.ts'
import type { OperatorMetrics, SubtaskMetrics } from '../../runtime/task/protocol.ts'
import type {
  ClusterSubtaskView,
  DeadLetterView,
  JobFigures,
  OperatorLoad,
  WatermarkHolderView,
} from '../dashboard/page/api.ts'
import { listIssues } from './health.ts'
import { listPartitionViews, removeDuplicatePartitions, sumLags } from './job-lag.ts'
import { LagHistory } from './lag-history.ts'
import { MetricsCollector } from './metrics-collector.ts'
import type { MetricsInterval } from './metrics-history.ts'
import { getPhase, getRunners, isProcessing, type MonitoredJob, type Phase, type Runner } from './monitored-job.ts'
import { computeOperatorLoad, findBottleneck, getIncreasePerMs } from './operator-load.ts'
import { sum } from './sum.ts'

const MAX_DEAD_LETTERS = 50

/** A job's figures at one moment. A recovery resets the totals to zero. */
export interface Sample extends JobFigures {
  readonly phase: Phase
  /** The subtasks of this process that have responded. */
  readonly subtasks: readonly SubtaskMetrics[]
  /** Whether `subtasks` has all of them, and there is at least one. */
  readonly isComplete: boolean
  /** By operator name. */
  readonly loads: ReadonlyMap<string, OperatorLoad>
  readonly watermarkHolder: WatermarkHolderView | undefined
  /** Those of this process, oldest first. */
  readonly checkpoints: readonly CheckpointSummary[]
  readonly restored: RestoreProgress
}

const samplers = new WeakMap<MonitoredJob, Sampler>()

/** Rates and trends are derived from the earlier samples of `job`, whoever took them. The first sample has none. */
export function takeSample(job: MonitoredJob): Promise<Sample> {
  return samplers.getOrInsertComputed(job, () => new Sampler(job)).takeSample()
}

class Sampler {
  private readonly collectors = new WeakMap<Runner, MetricsCollector>()
  private readonly lagHistory = new LagHistory()
  private readonly repartitionLagHistory = new LagHistory()
  /** Newest first. They outlast a recovery, which discards those of the subtasks. */
  private deadLetters: DeadLetterView[] = []
  private lastLateRecordTime: number | undefined
  private pending: Promise<Sample> | undefined

  constructor(private readonly job: MonitoredJob) {}

  /** Concurrent callers get the same sample. */
  takeSample(): Promise<Sample> {
    return (this.pending ??= this.createSample().finally(() => (this.pending = undefined)))
  }

  private async createSample(): Promise<Sample> {
    const { job } = this
    const runners = getRunners(job)
    const [responses, remoteSubtasks] = await Promise.all([
      Promise.all(
        runners.map(async (runner) => (isProcessing(runner) ? this.getCollector(runner).collect() : undefined)),
      ),
      job.execution()?.readRemoteSubtasks?.(),
    ])
    const subtasks = responses.flatMap((response) => response?.subtasks ?? [])
    const operators = subtasks.flatMap((subtask) => subtask.operators)
    const haveAllResponded = responses.every((response) => response?.subtasks?.length)
    const isComplete = haveAllResponded && runners.length > 0
    const hasAllIntervals = responses.every((response) => response?.intervals.length)
    const intervals = hasAllIntervals ? responses.flatMap((response) => response!.intervals) : []
    const loads = new Map(
      job.executionPlan.nodes.map(({ name }): [string, OperatorLoad] => {
        const load = computeOperatorLoad(name, intervals)
        return [name, isComplete ? load : { ...load, rate: undefined }]
      }),
    )
    const sourceNames = job.executionPlan.sources.map(({ name }) => name)
    const sources = operators.filter(({ name }) => sourceNames.includes(name))
    const rate = isComplete && hasAllIntervals ? sum(sourceNames.map((name) => loads.get(name)!.rate!)) : undefined

    const partitions = removeDuplicatePartitions([
      ...subtasks.flatMap(listPartitionViews),
      ...(remoteSubtasks ?? []).flatMap((remote) => remote.partitions ?? []),
    ])
    const hasAllPartitions =
      subtasks.length + (remoteSubtasks ?? []).filter((remote) => remote.partitions).length === job.parallelism
    const lags = sumLags(partitions, hasAllPartitions)
    this.lagHistory.add(performance.now(), lags.isLagPartial ? undefined : lags.lag)
    this.repartitionLagHistory.add(performance.now(), hasAllPartitions ? lags.repartitionLag : undefined)
    // The other members of a cluster are assumed to read as fast as this one.
    const jobRate = ((rate ?? 0) * job.parallelism) / (subtasks.length || 1)

    const checkpoints = runners.flatMap((runner) => runner.checkpoints).toSorted((a, b) => a.time - b.time)
    const clusterSubtasks = remoteSubtasks && listClusterSubtasks(runners, remoteSubtasks)
    this.recordDivertedRecords(operators, intervals)
    const figures = {
      time: Date.now(),
      phase: getPhase(job),
      records: isComplete ? sum(sources.map(({ records }) => records)) : undefined,
      rate,
      ...lags,
      lagTrend: this.lagHistory.getTrend(jobRate),
      lastCheckpoint: clusterSubtasks ? findOldestCheckpoint(clusterSubtasks) : checkpoints.at(-1),
      bottleneck: findBottleneck(loads, intervals),
      deadLetterCount: isComplete ? sum(operators.map(({ counters }) => counters.dead_letters ?? 0)) : undefined,
      deadLetters: this.deadLetters,
      partitions,
      clusterSubtasks,
      watermarkHolder: findWatermarkHolder(operators),
    }
    const issues = listIssues({
      ...figures,
      isUnresponsive: responses.some((response) => response && !response.subtasks),
      expectedCheckpointGapMs: job.maxCheckpointPauseMs + 2 * (checkpoints.at(-1)?.duration ?? 0),
      repartitionLagDirection: this.repartitionLagHistory.getTrend(getMaxBatchRate(job))?.direction,
      lastLateRecordTime: this.lastLateRecordTime,
      lastProblem: job.problems.findLast(({ isHandlerWarning }) => !isHandlerWarning),
    })
    const restored = {
      groups: sum(runners.map((runner) => runner.restored.groups)),
      bytes: sum(runners.map((runner) => runner.restored.bytes)),
    }
    return { ...figures, issues, subtasks, isComplete, loads, checkpoints, restored }
  }

  private getCollector(runner: Runner): MetricsCollector {
    return this.collectors.getOrInsertComputed(runner, () => new MetricsCollector(runner))
  }

  private recordDivertedRecords(operators: readonly OperatorMetrics[], intervals: readonly MetricsInterval[]): void {
    const letters = [...this.deadLetters, ...operators.flatMap(({ deadLetters }) => deadLetters)]
    // A record that is read again after a recovery, or by each subtask of a cluster, is listed once.
    const unique = new Map(letters.map((letter) => [JSON.stringify([letter.operator, letter.position]), letter]))
    this.deadLetters = [...unique.values()]
      .sort((a, b) => b.time - a.time || b.position.localeCompare(a.position, 'en', { numeric: true }))
      .slice(0, MAX_DEAD_LETTERS)
    const hasLateRecords = intervals.some((interval) =>
      interval.end.operators.some(
        ({ name }) => getIncreasePerMs(interval, name, ({ counters }) => counters.late_records ?? 0) > 0,
      ),
    )
    if (hasLateRecords) this.lastLateRecordTime = Date.now()
  }
}

/** About how many batches a second the subtasks of a healthy cluster send to each other, at most. */
function getMaxBatchRate({ parallelism }: MonitoredJob): number {
  return 50 * parallelism ** 2
}

function listClusterSubtasks(runners: readonly Runner[], remote: readonly ClusterSubtaskView[]): ClusterSubtaskView[] {
  const local = runners.map(({ subtask, checkpoints }) => ({
    subtask: subtask!,
    isLocal: true,
    member: undefined,
    checkpoint: checkpoints.at(-1),
  }))
  return [
    ...local,
    ...remote.map(({ subtask, isLocal, member, checkpoint }) => ({ subtask, isLocal, member, checkpoint })),
  ].sort((a, b) => a.subtask - b.subtask)
}

/** A subtask that has stopped cleanly has nothing to commit. The result is unknown if any subtask's checkpoint is. */
function findOldestCheckpoint(subtasks: readonly ClusterSubtaskView[]): JobFigures['lastCheckpoint'] {
  const checkpoints = subtasks.map(({ checkpoint }) => checkpoint)
  if (!checkpoints.every((checkpoint) => checkpoint !== undefined)) return undefined
  return checkpoints.filter(({ isFinal }) => !isFinal).toSorted((a, b) => a.time - b.time)[0]
}

/** Returns the holder of the longest stall or, with none, of the lowest watermark. */
function findWatermarkHolder(operators: readonly OperatorMetrics[]): WatermarkHolderView | undefined {
  const getStallMs = ({ watermarkStall }: OperatorMetrics): number => watermarkStall?.durationMs ?? 0
  const [operator] = operators
    .filter(({ watermarkHolder }) => watermarkHolder)
    .toSorted((a, b) => getStallMs(b) - getStallMs(a) || a.watermark - b.watermark || 0)
  if (!operator) return undefined
  const { name, watermarkHolder, watermarkStall } = operator
  return { operator: name, ...(watermarkStall ?? watermarkHolder!), durationMs: watermarkStall?.durationMs }
}
