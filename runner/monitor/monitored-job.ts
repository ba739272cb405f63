import type { JobPhase, JobRunner } from '../../runtime/checkpoint/job-runner.ts'
import type { ExecutionPlan } from '../../runtime/plan/execution-plan.ts'
import type { ClusterSubtaskView, PartitionView, Problem } from '../dashboard/page/api.ts'

/** The monitored part of a `JobRunner`, which may be on another thread. */
export type Runner = Pick<
  JobRunner,
  'phase' | 'checkpoints' | 'restored' | 'recoveries' | 'getMetrics' | 'inspect' | 'abandon'
> & {
  /** Set in a cluster, where a runner has one subtask. */
  readonly subtask?: number
}

/** A subtask of a cluster that this process does not run. */
export interface RemoteSubtask extends ClusterSubtaskView {
  /** As of its newest checkpoint. Undefined if they are unknown. */
  readonly partitions: readonly PartitionView[] | undefined
}

/** The part of a job that this process executes, ready to run. */
export interface Execution {
  /** One for a whole job. A member of a cluster has one for each subtask that it holds at the moment. */
  runners(): readonly Runner[]
  /** For a member of a cluster: whether a rebalance has told it which subtasks to run, even if those are none. */
  hasAssignment?(): boolean
  run(): Promise<void>
  /** Given by a member of a cluster. */
  readRemoteSubtasks?(): Promise<RemoteSubtask[]>
}

/** The view of a job that the status line, the metrics and the dashboard poll. The job pushes nothing to them. */
export interface MonitoredJob {
  readonly name: string
  readonly executionPlan: ExecutionPlan
  readonly parallelism: number
  /** `backend` and `checkpoints` are descriptions, which contain no secrets. */
  readonly backend: string
  readonly checkpoints: string
  /** The longest time from the end of one checkpoint to the start of the next. */
  readonly maxCheckpointPauseMs: number
  /** The newest warnings and errors, oldest first. */
  readonly problems: readonly Problem[]
  /** Undefined while the job is still connecting. */
  readonly execution: () => Execution | undefined
}

export type Phase = JobPhase | 'starting' | 'standing by'

const PHASES_BY_READINESS: readonly JobPhase[] = ['restoring', 'reading rules', 'loading tables', 'running', 'stopped']

export function getRunners(job: MonitoredJob): readonly Runner[] {
  return job.execution()?.runners() ?? []
}

export function getPhase(job: MonitoredJob): Phase {
  if (!job.execution()) return 'starting'
  const phases = getRunners(job).map((runner) => runner.phase)
  return PHASES_BY_READINESS.find((phase) => phases.includes(phase)) ?? 'standing by'
}

export function isProcessing({ phase }: { readonly phase: Phase }): boolean {
  return phase === 'running' || phase === 'reading rules' || phase === 'loading tables'
}

/** A member of a cluster that holds no subtask is ready to take some. */
export function isReady(job: MonitoredJob): boolean {
  return ['running', 'standing by'].includes(getPhase(job))
}
