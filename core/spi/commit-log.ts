import type { ClusterServices } from './cluster.ts'
import type { Logger } from './logger.ts'
import type { ConnectorSettings } from './settings.ts'

/** Encoded output, sent from a sink to the thread that owns the transaction. */
export interface OutputChunk {
  /** The destination of `bytes`. It must be plain data, and only the commit log interprets it. */
  readonly target: unknown
  /** Ownership is transferred: the sender must not access the bytes afterwards. */
  readonly bytes: Uint8Array
}

/** A connector's access to the transaction of the job's commit log. */
export interface TransactionOutput {
  /**
   * Appends `chunk` to the transaction of the next checkpoint. The runtime applies backpressure when too much is
   * unsent.
   */
  send(chunk: OutputChunk): void
}

/**
 * A transactional system that atomically commits a job's output with a marker that names the checkpoint, and so
 * determines which checkpoints are committed.
 *
 * Methods retry retriable errors themselves. They reject with `FENCED` when a successor owns the job, and with
 * `TRANSACTION_ABORTED` when the transaction is aborted or its outcome is unknown; the runtime then calls `recover`
 * again.
 */
export interface CommitLog {
  /** Returns the newest committed marker, without fencing a running owner. */
  peek(): Promise<string | undefined>
  /**
   * Ends any open transaction and returns the newest committed marker. The first call fences all earlier owners.
   * Later calls drop unsent output and never take the job back from a successor.
   */
  recover(): Promise<string | undefined>
  /** Adds to the open transaction, in call order, and resolves when acknowledged. Calls overlap, but never a commit. */
  write(chunk: OutputChunk): Promise<void>
  /**
   * Commits all that was written, with the marker. The last step waits for `durable`, which resolves when the
   * checkpoint's files are stored. If that rejects, nothing is committed.
   */
  commit(marker: string, durable: Promise<void>): Promise<void>
  /** Aborts the open transaction if possible, so that it does not block readers. */
  close(): Promise<void>
}

/** The job for which a commit log is opened. */
export interface CommitLogContext {
  readonly jobName: string
  /**
   * Identifies a task that checkpoints independently, as in a cluster. Tasks with different values do not fence each
   * other.
   */
  readonly unit: string | undefined
  readonly settings: ConnectorSettings
  /** No transaction stays open longer than this many milliseconds while its owner is healthy. */
  readonly transactionTimeout: number
  readonly log: Logger
  /** Aborts when the job shuts down, to cancel waits and retries. */
  readonly signal: AbortSignal
}

/** Opens a kind of commit log. A connector that writes to `context.transaction` names one as its `commitLog`. */
export interface CommitLogProvider {
  /** Recorded in checkpoint storage. A job can use one kind at a time. */
  readonly kind: string
  /**
   * Which system of that kind the connector writes to, for messages. A job whose sinks name two is refused. Those of
   * sources count only if no sink names one, and a connector that names none accepts any.
   */
  readonly destination?: string
  /** Added to the settings of all the job's connectors, so that they can connect to the system of the transaction. */
  readonly settings?: ConnectorSettings
  /** Connects without fencing a running owner. Tools also call it, and then use only `peek` and `close`. */
  open(context: CommitLogContext): Promise<CommitLog>
  /** Required for `--cluster`. Without it, a job that uses this provider runs only in a single process. */
  readonly clusterServices?: ClusterServices
}
