import type { CommitLog, CommitLogContext, CommitLogProvider, OutputChunk } from '../../../core/spi/commit-log.ts'
import { hasCode, MillraceError } from '../../../core/util/errors.ts'
import { Cluster } from '../client/cluster.ts'
import { ensureTopic } from '../client/topic-creation.ts'
import { Topics } from '../client/topics.ts'
import { kafkaClusterServices } from '../cluster/services.ts'
import type { OutputTarget } from '../produce/producer.ts'
import { EpochWriter } from './epoch-writer.ts'
import { MARKER_TOPIC_SETTINGS, MarkerLog } from './markers.ts'
import { getMarkerTopic, getTransactionalId } from './names.ts'
import { TransactionResolver, type Resolution } from './transaction-resolver.ts'
import { TransactionalId } from './transactional-id.ts'

/** The commit log that commits a job's Kafka output and its checkpoint marker in one Kafka transaction. */
export const kafkaCommitLog: CommitLogProvider = {
  kind: 'kafka',
  clusterServices: kafkaClusterServices,
  open: (context) => Cluster.connect(context, (cluster) => new KafkaCommitLog(cluster, context)),
}

class KafkaCommitLog implements CommitLog {
  private readonly topics: Topics
  private readonly markers: MarkerLog
  private readonly id: TransactionalId
  private readonly resolver: TransactionResolver
  private writer: EpochWriter | undefined
  /** Set from the failure of a transaction until `recover`, and permanently once fenced. */
  private failure: Promise<never> | undefined
  private renewal: Promise<string | undefined> | undefined
  private reacquisition: Promise<void> | undefined
  private isFenced = false
  /**
   * The possible newest markers if no successor has committed: the last committed one, and one whose outcome is
   * unknown.
   */
  private ownMarkers: (string | undefined)[] = []

  constructor(
    private readonly cluster: Cluster,
    private readonly context: CommitLogContext,
  ) {
    this.topics = new Topics(cluster)
    const { jobName, unit, transactionTimeout } = context
    const timeoutMs = Math.min(Math.ceil(transactionTimeout), 2 ** 31 - 1)
    this.id = new TransactionalId(cluster, getTransactionalId(jobName, unit), timeoutMs)
    this.markers = new MarkerLog(this.topics, { topic: getMarkerTopic(jobName), partition: 0 }, this.id.name)
    this.resolver = new TransactionResolver(this.topics, this.id, this.markers)
  }

  async peek(): Promise<string | undefined> {
    const [topic] = await this.cluster.retry(() => this.topics.refresh([this.markers.origin.topic]))
    return topic && this.resolver.peekMarker()
  }

  async recover(): Promise<string | undefined> {
    let marker: string | undefined
    if (this.writer) {
      this.failTransaction(new TransactionAbandonedError())
      marker = this.checkOwnMarker(await this.renewEpoch())
    } else {
      await ensureTopic(this.topics, this.markers.origin.topic, 1, MARKER_TOPIC_SETTINGS)
      marker = this.startWriter(await this.acquireEpoch())
    }
    this.ownMarkers = [marker]
    this.failure = undefined
    return marker
  }

  write({ target, bytes }: OutputChunk): Promise<void> {
    return this.runInTransaction(({ producer }) => producer.write(target as OutputTarget, bytes))
  }

  commit(marker: string, durable: Promise<void>): Promise<void> {
    // The commit reports that rejection, but may await it only later.
    durable.catch(() => {})
    return this.runInTransaction(async (writer) => {
      const [written] = await Promise.all([writer.writeMarker(marker), durable])
      this.checkCurrentWriter(writer)
      this.ownMarkers.push(marker)
      // A delayed duplicate of a retried EndTxn could commit part of the next transaction, unless the epoch is bumped.
      const isEpochSafe = await writer.commit()
      const isClosed = await this.resolver.isClosed(writer.epoch, written, writer.leaderEpochs)
      this.checkCurrentWriter(writer)
      if (isClosed) writer.clearTransaction()
      if (!isClosed || !isEpochSafe) {
        const committed = await this.renewEpoch()
        if (committed !== marker) this.failTransaction(new TransactionAbandonedError())
        if (this.failure) return this.failure
      }
      this.ownMarkers = [marker]
    })
  }

  async close(): Promise<void> {
    const { writer, context } = this
    const { unresolvedEpoch } = this.resolver
    writer?.producer.abort(new TransactionAbandonedError())
    this.cluster.close()
    if (this.isFenced || !(unresolvedEpoch || writer?.isOpen)) return
    await Cluster.runAtShutdown(context, async (cluster) => {
      const { resolver } = new KafkaCommitLog(cluster, context)
      if (!unresolvedEpoch) await resolver.abort(writer!.epoch, writer!.partitions)
      await resolver.acquireEpoch(unresolvedEpoch ?? writer!.epoch)
    })
  }

  /** Any error fails the transaction: nothing more is written or committed until `recover`. */
  private async runInTransaction(work: (writer: EpochWriter) => Promise<void>): Promise<void> {
    const { writer } = this
    if (!writer) throw new Error('The commit log is not open: call recover first')
    if (this.failure) return this.failure
    try {
      await work(writer)
    } catch (error) {
      if (this.failure) return this.failure
      if (this.writer !== writer || error instanceof TransactionAbandonedError) throw error
      return (this.failure = this.classifyFailure(error))
    }
  }

  /**
   * Kafka returns the same error to a producer that timed out and to one that was fenced. Only the first can get a new
   * epoch.
   */
  private async classifyFailure(error: unknown): Promise<never> {
    if (hasCode(error, 'TRANSACTION_ABORTED')) await this.renewEpoch()
    throw error
  }

  /** Throws if `recover` has replaced `writer`, so that a stale commit cannot affect the next transaction. */
  private checkCurrentWriter(writer: EpochWriter): void {
    if (this.writer !== writer || this.failure) throw new TransactionAbandonedError()
  }

  private failTransaction(error: MillraceError): void {
    this.failure = Promise.reject(error)
    this.failure.catch(() => {})
  }

  /** Resolves with the newest committed marker. */
  private renewEpoch(): Promise<string | undefined> {
    return (this.renewal ??= this.replaceWriter().finally(() => (this.renewal = undefined)))
  }

  private async replaceWriter(): Promise<string | undefined> {
    const writer = this.writer!
    writer.producer.abort(new TransactionAbandonedError())
    await this.reacquisition?.catch(() => {})
    return this.startWriter(await this.acquireEpoch(writer))
  }

  /** Returns the newest committed marker. */
  private startWriter({ epoch, marker, registeredTopics }: Resolution): string | undefined {
    const writer: EpochWriter = new EpochWriter(this.topics, this.id, epoch, this.markers, registeredTopics, () => {
      this.checkCurrentWriter(writer)
      return (this.reacquisition = this.reacquireId(writer))
    })
    this.writer = writer
    return marker
  }

  private async reacquireId(writer: EpochWriter): Promise<void> {
    const { epoch, marker } = await this.acquireEpoch(writer)
    writer.setEpoch(epoch)
    this.checkOwnMarker(marker)
  }

  private async acquireEpoch(previous?: EpochWriter): Promise<Resolution> {
    const { resolver } = this
    const currentEpoch = resolver.unresolvedEpoch ?? previous?.epoch
    const resolution = this.isFenced ? undefined : await resolver.acquireEpoch(currentEpoch)
    if (!resolution) throw this.markFenced()
    return resolution
  }

  /**
   * Kafka expires an idle transactional id, and with it the evidence of a successor. The successor's marker still shows
   * it.
   */
  private checkOwnMarker(marker: string | undefined): string | undefined {
    if (!this.ownMarkers.includes(marker)) throw this.markFenced()
    return marker
  }

  private markFenced(): MillraceError {
    this.isFenced = true
    const error = new MillraceError(
      'FENCED',
      `Another copy of the job '${this.context.jobName}' has taken over (transactional id '${this.id.name}'), ` +
        'so this one stops. Run one copy at a time, or give different jobs different names',
    )
    this.failTransaction(error)
    return error
  }
}

class TransactionAbandonedError extends MillraceError {
  constructor() {
    super('TRANSACTION_ABORTED', 'The Kafka transaction was abandoned, and its output discarded')
  }
}
