// The responses of the dashboard's API. Any string may come from a user, and is rendered as text. A figure that is
// undefined is unknown.

/** The figures that the dashboard, the status line and the metrics share. */
export interface JobFigures {
  readonly time: number
  readonly phase: string
  /** The most severe first. The job is healthy if there is none and it is running. */
  readonly issues: readonly Issue[]
  /** Records that the sources of this process have read since its subtasks started. */
  readonly records: number | undefined
  /** The same, per second. */
  readonly rate: number | undefined
  /** Records left to read, in the whole job. */
  readonly lag: number | undefined
  /** Whether `lag` omits partitions whose lag is unknown. */
  readonly isLagPartial: boolean
  readonly lagTrend: LagTrend | undefined
  /** In a cluster, the batches that wait in repartition topics. */
  readonly repartitionLag: number | undefined
  /** The newest checkpoint. In a cluster, that of the subtask whose newest checkpoint is the oldest. */
  readonly lastCheckpoint: { readonly id: number; readonly time: number } | undefined
  /** The name of the operator that limits the throughput, if one does. */
  readonly bottleneck: string | undefined
  readonly deadLetterCount: number | undefined
  /** The newest ones, newest first. */
  readonly deadLetters: readonly DeadLetterView[]
  readonly partitions: readonly PartitionView[]
  /** Set in a cluster: every subtask of the job. */
  readonly clusterSubtasks: readonly ClusterSubtaskView[] | undefined
}

export interface Overview extends JobFigures {
  readonly name: string
  readonly startedAt: number
  readonly parallelism: number
  readonly backend: string
  readonly checkpointLocation: string
  readonly memory: number
  readonly cachedKeys: number | undefined
  /** Undefined if the job has no event time. */
  readonly eventTime: EventTimeView | undefined
  readonly steps: readonly OperatorView[]
  readonly checkpoints: readonly CheckpointView[]
  readonly problems: readonly Problem[]
}

export type IssueKind =
  | 'unresponsive'
  | 'source_unreachable'
  | 'checkpoint_overdue'
  | 'falling_behind'
  | 'dead_letters'
  | 'late_records'
  | 'event_time_held'
  | 'warning'

/** A reason why the job is not healthy. */
export interface Issue {
  readonly kind: IssueKind
  readonly severity: 'error' | 'warning'
  /** A few words, for a badge or the status line. */
  readonly summary: string
  readonly message: string
}

export interface LagTrend {
  /** `steady` is a change within the normal variation of the lag. */
  readonly direction: 'rising' | 'falling' | 'steady'
  readonly recordsPerSecond: number
  /** Set while the lag falls. */
  readonly catchUpMs: number | undefined
}

export interface EventTimeView {
  /** The minimum watermark of all operators. */
  readonly watermark: number | undefined
  readonly holder: WatermarkHolderView | undefined
}

/** The source or partition whose watermark determines an operator's event time. */
export interface WatermarkHolderView {
  readonly operator: string
  readonly source: string
  readonly partition: string | undefined
  /** Set once the event time has not risen for 10 s while timers wait for it. */
  readonly durationMs: number | undefined
}

/** The shares are from 0 to 1. */
export interface OperatorLoad {
  readonly rate: number | undefined
  /** The share of time in which it works or waits for another system, on the thread where that is highest. */
  readonly busyShare: number | undefined
  /** The share of time in which its subtasks are blocked by downstream operators, on average. */
  readonly backpressureShare: number | undefined
}

export interface OperatorView extends OperatorLoad {
  readonly name: string
  readonly kind: string
  readonly description: string
  readonly inputs: readonly { readonly from: string; readonly partitioning: string }[]
  /** Its counters and gauges, summed over the subtasks. */
  readonly counters: readonly (readonly [string, number | null])[]
}

export interface PartitionView {
  readonly source: string
  readonly name: string
  readonly subtask: number
  readonly lag: number | undefined
  readonly caughtUp: boolean
  readonly paused: boolean
  /** Why the lag could not be measured. */
  readonly error?: string | undefined
  /** Whether it belongs to a repartition topic, whose lag counts batches. */
  readonly isRepartition: boolean
}

export interface ClusterSubtaskView {
  readonly subtask: number
  readonly isLocal: boolean
  /** The host and process id of the member that wrote its newest checkpoint, unless that is this process. */
  readonly member: string | undefined
  /** `isFinal` marks the last checkpoint of a subtask that has stopped. */
  readonly checkpoint: { readonly id: number; readonly time: number; readonly isFinal?: boolean } | undefined
}

export interface CheckpointView {
  readonly id: number
  readonly time: number
  readonly duration: number
  readonly bytes: number
}

export interface DeadLetterView {
  readonly time: number
  readonly operator: string
  readonly position: string
  readonly reason: string
  readonly destination: string
}

export interface Problem {
  readonly time: number
  readonly level: string
  readonly message: string
  /** Whether it is from `ctx.log.warn`, which reports on the data and not on the health of the job. */
  readonly isHandlerWarning: boolean
}

export interface InspectionView {
  readonly subtask: number
  readonly step: string
  readonly state?: string
  readonly key?: string
  readonly value: string
  readonly time?: number
  readonly outOf?: number
}

/** The rows of a table of statistics that match a search. */
export interface StatisticsView {
  readonly name: string
  readonly scope: string
  readonly columns: readonly (readonly [name: string, type: 'counter' | 'gauge' | 'text' | 'warning'])[]
  /** The values are in the order of `columns`. */
  readonly rows: readonly (readonly [id: string, values: readonly (number | string | null)[]])[]
  readonly rowCount: number
  readonly matchCount: number
  /** The rows that have a warning, whether or not they match the search. */
  readonly warningCount: number
  readonly error: string | undefined
}
