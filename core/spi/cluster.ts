import type { OutputChunk } from './commit-log.ts'
import type { Logger } from './logger.ts'
import type { ConnectorSettings } from './settings.ts'

// The services on which a cluster runs. All methods retry retriable errors themselves.

/** The job for which a cluster service is opened. */
export interface ClusterServicesContext {
  readonly jobName: string
  readonly settings: ConnectorSettings
  readonly log: Logger
  /** Aborting it closes everything that was opened with this context. */
  readonly signal: AbortSignal
}

/** Group membership and repartition topics, which a `CommitLogProvider` offers to support `--cluster`. */
export interface ClusterServices {
  /** Opens the job's group. A member that sends no heartbeat for `sessionTimeoutMs` is removed from it. */
  openGroup<Subscription, Assignment>(
    context: ClusterServicesContext,
    sessionTimeoutMs: number,
  ): Promise<Group<Subscription, Assignment>>
  /** Opens a client for the topics whose writes the provider's commit log commits. */
  openRepartitionTopics(context: ClusterServicesContext): Promise<RepartitionTopics>
}

/** The processes of one job. In each rebalance, one of them receives all subscriptions and computes all assignments. */
export interface Group<Subscription, Assignment> {
  /** False before the first rebalance, and from this member's removal until the end of the next rebalance. */
  readonly isMember: boolean
  /**
   * Starts a rebalance, or joins the one in progress, and resolves with this member's assignment. `assign` returns the
   * assignments in the order of the subscriptions. Both are JSON values.
   */
  rebalance(
    getSubscription: () => Promise<Subscription>,
    assign: (subscriptions: Subscription[]) => Assignment[],
  ): Promise<Assignment>
  /** Renews this member's session. Resolves with false if the member must call `rebalance` again. */
  heartbeat(): Promise<boolean>
  /** Leaves the group. If possible, the other members rebalance at once rather than after the session timeout. */
  leave(): Promise<void>
}

/** A durable topic that carries the input of one operator, with a partition for each subtask. */
export interface RepartitionTopic {
  /** The id of the receiving operator, or its kind if it has none. */
  readonly operatorId: string
  /** The index of this topic among the job's repartition topics. */
  readonly position: number
  /** Eight hexadecimal digits, which change each time that the job's state is redistributed. */
  readonly generation: string
}

/** A client for a job's repartition topics. */
export interface RepartitionTopics {
  /** Creates `topic`. Does nothing if it exists. */
  create(topic: RepartitionTopic, partitionCount: number): Promise<void>
  /** Deletes the topic. Does nothing if it does not exist. */
  remove(topic: RepartitionTopic): Promise<void>
  /** Returns the chunk that sends `message` to `partition` when it is written to the provider's commit log. */
  createChunk(topic: RepartitionTopic, partition: number, message: Uint8Array): OutputChunk
  /** Opens a reader of `partition` that starts at `offset`. */
  read(
    topic: RepartitionTopic,
    partition: number,
    offset: number,
    listener: RepartitionListener,
  ): Promise<RepartitionReader>
  /** Closes the client and all its readers. */
  close(): void
}

/** The callbacks of a `RepartitionReader`. */
export interface RepartitionListener {
  /** Called when more messages may be available. */
  wake(): void
  /** Called when reading has failed permanently. */
  fail(error: unknown): void
}

/** Reads the committed messages of one partition, in order. */
export interface RepartitionReader {
  /** The name of the partition in logs and metrics. */
  readonly name: string
  /** The offset from which to resume reading. */
  readonly offset: number
  /** The end offset of the partition when the reader was opened. */
  readonly initialEnd: number
  /** Offsets left to read. Undefined until that is known. */
  readonly lag: number | undefined
  /** As `SourceReader.measureLag`, for the partition `name`. */
  measureLag?(): Promise<ReadonlyMap<string, number | Error>>
  /** Returns the next message, or undefined if none is buffered. The bytes are valid until the next call. */
  next(): Buffer | undefined
  /** Allows the messages before `offset` to be deleted, in the background. */
  trim(offset: number): void
}
