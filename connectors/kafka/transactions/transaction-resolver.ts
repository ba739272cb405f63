import { isDeepStrictEqual } from 'node:util'
import { hasCode, MillraceError } from '../../../core/util/errors.ts'
import { KafkaErrorCode, hasKafkaCode } from '../client/errors.ts'
import { describePartition, getPartitionName, getTopicNames, type TopicPartition } from '../client/partitions.ts'
import { mayBeSameTopic } from '../client/topic-ids.ts'
import type { Topics } from '../client/topics.ts'
import type { TransactionOutcome } from '../records/committed.ts'
import type { Marker, MarkerLog, MarkerLogTail, WrittenPartition } from './markers.ts'
import { PartitionInspector, type OpenTransaction, type PartitionInspection } from './partition-inspector.ts'
import type { Epoch, TransactionalId, TransactionStatus } from './transactional-id.ts'

// Kafka 4.3 and 4.4.0 write no control batch to a partition that has no leader when a transaction ends (KAFKA-20734).
// The transaction stays open there, and takes the outcome of the next one that adds the partition. An empty
// transaction with the original outcome repairs it. The code below relies on these invariants:
//
// 1. A transaction starts only after the previous one is closed on all of its partitions, unless it is a repair.
// 2. `commit` resolves only after that check. So either outcome is valid for a transaction that is open everywhere.
// 3. Every transaction includes the marker partition, except the repair of a commit that did reach that partition.
// 4. The epoch of a repair is never used for output afterwards.

export interface Resolution {
  readonly epoch: Epoch
  /** The newest committed marker. */
  readonly marker: string | undefined
  readonly registeredTopics: Set<string>
}

interface Repair {
  readonly outcome: TransactionOutcome
  readonly partitions: TopicPartition[]
  /** All partitions of the transaction, if it is known to be open on some. */
  readonly written?: WrittenPartition[]
}

const MAX_LISTED_PARTITIONS = 10

/** Makes sure that the last transaction of a transactional id has the same outcome on all of its partitions. */
export class TransactionResolver {
  /** The epoch of an `acquireEpoch` call that has not completed. */
  unresolvedEpoch: Epoch | undefined
  private readonly inspector: PartitionInspector
  private readonly warnedTopics = new Set<string>()

  constructor(
    private readonly topics: Topics,
    private readonly id: TransactionalId,
    private readonly markers: MarkerLog,
  ) {
    this.inspector = new PartitionInspector(topics)
  }

  /** Whether the transaction that has just been committed is known to be closed on `written`. */
  async isClosed(epoch: Epoch, written: WrittenPartition[], leaderEpochs: Map<string, number>): Promise<boolean> {
    await this.id.awaitCompletion()
    const { open, unreadable } = await this.inspector.inspect(written, [epoch.producerId])
    this.warnAboutUnreadable(unreadable)
    return !open.some(this.matchTransaction(written)) && !(await this.hasLeaderChanged(unreadable, leaderEpochs))
  }

  /** Aborts the open transaction once all `partitions` have leaders, so that the abort reaches each of them. */
  async abort(epoch: Epoch, partitions: TopicPartition[]): Promise<void> {
    await this.topics.cluster.retry(() => this.topics.refreshVisible(getTopicNames(partitions)))
    await this.inspector.inspect(partitions, [])
    await this.id.end(epoch, false).catch(ignoreEndedTransaction)
  }

  /** The newest committed marker, including one whose commit skipped the marker partition. Writes nothing. */
  async peekMarker(): Promise<string | undefined> {
    const status = await this.id.awaitCompletion()
    const { committed, pending } = await this.markers.readTail()
    const isCommitted =
      pending &&
      (pending.summary
        ? (await this.readOutcomes(pending.summary.partitions, pending.producerId, 1)).has('commit')
        : status?.state === 'CompleteCommit' && isDeepStrictEqual(status, await this.id.awaitCompletion()))
    return (isCommitted ? pending : committed)?.value
  }

  /**
   * Ends any open transaction, repairs the partitions that its outcome did not reach, and moves to a new epoch.
   * Without `currentEpoch` it fences every earlier holder. With it, it returns `undefined` if a successor has the id.
   */
  async acquireEpoch(currentEpoch?: Epoch): Promise<Resolution | undefined> {
    this.inspector.unreadableTopics.clear()
    const status = await this.prepareEpochChange()
    let epoch = currentEpoch ? await this.id.renew(currentEpoch) : await this.id.acquire()
    let reported = epoch && getReportedOutcome(status, epoch)
    for (let needsBlindRepair = true; epoch; epoch = await this.id.renew(epoch)) {
      this.unresolvedEpoch = epoch
      const tail = await this.markers.readTail()
      const inspection = await this.inspectTopics(tail, epoch)
      const repair = await this.planRepair(tail, inspection, epoch, reported, needsBlindRepair)
      if (!repair) {
        if (tail.unconfirmedRepair) await this.confirmRepair(tail.unconfirmedRepair, epoch)
        this.unresolvedEpoch = undefined
        return { epoch, marker: tail.committed?.value, registeredTopics: tail.topics }
      }
      reported = repair.outcome
      needsBlindRepair = !(await this.applyRepair(repair, epoch, inspection.unreadable))
    }
    return undefined
  }

  /** Protects the last transaction from InitProducerId, and returns its status. */
  private async prepareEpochChange(): Promise<TransactionStatus | undefined> {
    const status = await this.id.awaitCompletion()
    if (!status || status.state === 'Empty') return status
    const tail = await this.markers.readTail()
    // InitProducerId erases the outcome, so it waits until every partition has a leader and can be repaired at once.
    await this.inspectTopics(tail, status)
    if (status.state === 'Ongoing') await this.completeInterruptedRepair(status, tail)
    return this.id.awaitCompletion()
  }

  /** InitProducerId would abort a commit's repair that a crash left open, and committed output with it. */
  private async completeInterruptedRepair(
    status: TransactionStatus,
    { committed, pending }: MarkerLogTail,
  ): Promise<void> {
    const isCommitRepair = status.topics.some(({ name }) => name === this.markers.origin.topic)
      ? pending?.summary && (await this.readOutcomes(pending.summary.partitions, pending.producerId, 1)).has('commit')
      : committed?.summary
    // An unchanged status shows that the evidence above concerns an earlier transaction than the open one.
    if (isCommitRepair && isDeepStrictEqual(status, await this.id.awaitCompletion())) {
      await this.id.end(status, true).catch(ignoreEndedTransaction)
    }
  }

  private async inspectTopics(tail: MarkerLogTail, epoch: Epoch): Promise<PartitionInspection> {
    const markers = [tail.committed, tail.pending].filter((marker) => marker !== undefined)
    // A format 1 marker names no topics, so all that the user can see are inspected.
    const names = markers.every(({ summary }) => summary) ? [this.markers.origin.topic, ...tail.topics] : undefined
    const infos = await this.topics.cluster.retry(() => this.topics.refreshVisible(names))
    const partitions = infos
      .filter(({ isInternal }) => !isInternal)
      .flatMap(({ name, partitions }) => partitions.map(({ partition }) => ({ topic: name, partition })))
    const producerIds = [epoch, ...markers].map(({ producerId }) => producerId)
    const { open, unreadable } = await this.inspector.inspect(partitions, producerIds)
    return { open, unreadable: unreadable.filter(({ topic }) => tail.topics.has(topic)) }
  }

  /** `reported` is the outcome of the last transaction according to the coordinator. */
  private async planRepair(
    { committed, pending }: MarkerLogTail,
    { open, unreadable }: PartitionInspection,
    epoch: Epoch,
    reported: TransactionOutcome | undefined,
    needsBlindRepair: boolean,
  ): Promise<Repair | undefined> {
    const marker = pending ?? committed
    const written = marker ? this.listWrittenPartitions(marker) : []
    let outcome = reported
    if (marker && !marker.summary) {
      // With a format 1 marker, only the epochs relate an open transaction to the one that the coordinator reported.
      if (open.length > 0 && open.every((each) => each.epoch > marker.epoch)) outcome = 'abort'
      else if (open.some((each) => !outcome || each.epoch < marker.epoch)) throw createUnknownOutcomeError(open)
    } else if (pending) outcome = await this.deriveOutcome(pending, open, reported)
    else if (open.length > 0) outcome = open.some(this.matchTransaction(written)) ? 'commit' : 'abort'

    const isCommit = outcome === 'commit'
    const affected = isCommit && marker?.summary ? open.filter(this.matchTransaction(written)) : open
    const orphaned = affected.filter(({ producerId }) => producerId !== epoch.producerId)
    if (orphaned.length > 0) this.reportOrphaned(orphaned, isCommit)
    const repairable = affected.filter(({ producerId }) => producerId === epoch.producerId)
    // An empty transaction does not affect a partition with no open one, so unreadable partitions are all included.
    const writtenNames = new Set(written.map(getPartitionName))
    const blind = needsBlindRepair
      ? unreadable.filter((each) => !isCommit || writtenNames.has(getPartitionName(each)))
      : []
    if (!outcome || repairable.length + blind.length === 0) return undefined
    if (repairable.length > 0) {
      const message = `Kafka did not write the ${outcome} marker of a transaction to ${describePartitions(repairable)}`
      this.topics.cluster.log.warn({}, `${message} (KAFKA-20734). Repairing it`)
    }
    const partitions = [...repairable, ...blind, ...(isCommit ? [] : [this.markers.origin])]
    return { outcome, partitions, written: isCommit && repairable.length > 0 ? written : undefined }
  }

  /** For a transaction that is open on the marker partition. A partition that has its outcome decides. */
  private async deriveOutcome(
    { summary, producerId }: Marker,
    open: OpenTransaction[],
    reported: TransactionOutcome | undefined,
  ): Promise<TransactionOutcome> {
    const openNames = new Set(open.map(getPartitionName))
    const others = summary!.partitions.filter(
      (each) => this.topicExists(each) && !openNames.has(getPartitionName(each)),
    )
    const [outcome = reported] = await this.readOutcomes(others, producerId, 1)
    if (!outcome && others.length > 0) throw createUnknownOutcomeError(open)
    return outcome ?? 'abort'
  }

  /** Returns false if the repair may not have reached the `unreadable` partitions. */
  private async applyRepair(repair: Repair, epoch: Epoch, unreadable: TopicPartition[]): Promise<boolean> {
    const { topics, id } = this
    const leaderEpochs = new Map(unreadable.map((each) => [getPartitionName(each), topics.getLeaderEpoch(each)]))
    if (repair.written) await this.markers.writeRepair(repair.written)
    try {
      await id.runEmptyTransaction(epoch, repair.partitions, repair.outcome === 'commit')
    } catch (error) {
      // The user has lost `Write` on an unreadable topic, as on that of a removed sink.
      if (hasKafkaCode(error, KafkaErrorCode.TOPIC_AUTHORIZATION_FAILED) && unreadable.length > 0) return true
      // The caller inspects the partitions again.
      if (!hasKafkaCode(error, KafkaErrorCode.UNKNOWN_TOPIC_OR_PARTITION)) ignoreEndedTransaction(error)
      return false
    }
    await id.awaitCompletion()
    return !(await this.hasLeaderChanged(unreadable, leaderEpochs))
  }

  /** The coordinator aborts a repair that stays open past the transaction timeout. That is reported once. */
  private async confirmRepair(written: WrittenPartition[], { producerId }: Epoch): Promise<void> {
    const outcomes = await this.readOutcomes(written, producerId, 2)
    await this.markers.writeRepair(null)
    if (outcomes.size < 2) return
    throw new MillraceError(
      'TRANSACTION_UNRESOLVED',
      `A transaction of '${this.id.name}' on ${describePartitions(written)} is committed on some partitions and ` +
        'aborted on others: Kafka skipped its marker (KAFKA-20734), and the repair timed out. The output of one ' +
        'checkpoint is lost or will be repeated. Start the job again to accept that, or start it from a savepoint',
    )
  }

  /** Reads the outcome of a transaction from its partitions, until `maxCount` distinct outcomes are found. */
  private async readOutcomes(
    written: WrittenPartition[],
    producerId: number,
    maxCount: number,
  ): Promise<Set<TransactionOutcome>> {
    const outcomes = new Set<TransactionOutcome>()
    await this.topics.cluster.retry(() => this.topics.refreshVisible(getTopicNames(written)))
    const existing = written.filter((each) => this.topicExists(each))
    const { open, unreadable } = await this.inspector.inspect(existing, [producerId])
    const skipped = new Set([...open.filter(this.matchTransaction(written)), ...unreadable].map(getPartitionName))
    for (const position of existing) {
      if (skipped.has(getPartitionName(position))) continue
      const outcome = await this.inspector.readOutcome(position, producerId)
      if (outcome && outcomes.add(outcome).size === maxCount) break
    }
    return outcomes
  }

  /** A control batch is skipped only if the coordinator's own metadata lacked a leader, which moves the leader epoch. */
  private async hasLeaderChanged(partitions: TopicPartition[], leaderEpochs: Map<string, number>): Promise<boolean> {
    if (partitions.length === 0) return false
    const { topics } = this
    await topics.cluster.retry(() => topics.refreshVisible(getTopicNames(partitions), this.id.coordinator))
    return partitions.some(
      (each) =>
        topics.get(each.topic)?.partitions[each.partition]?.leader === -1 ||
        topics.getLeaderEpoch(each) !== leaderEpochs.get(getPartitionName(each)),
    )
  }

  private listWrittenPartitions({ summary, offset }: Marker): WrittenPartition[] {
    const { origin } = this.markers
    return [...(summary?.partitions ?? []), { ...origin, topicId: this.topics.get(origin.topic)?.id ?? '', offset }]
  }

  /** Returns a predicate: whether an open transaction is the one that wrote `written`, as opposed to a later one. */
  private matchTransaction(written: WrittenPartition[]): (open: OpenTransaction) => boolean {
    const offsets = new Map(
      written.filter((each) => this.topicExists(each)).map((each) => [getPartitionName(each), each.offset]),
    )
    return (open) => open.startOffset <= (offsets.get(getPartitionName(open)) ?? -1)
  }

  private topicExists({ topic, topicId }: WrittenPartition): boolean {
    const info = this.topics.get(topic)
    return info !== undefined && mayBeSameTopic(info.id, topicId)
  }

  /** The coordinator ends transactions of the current producer id only. */
  private reportOrphaned(orphaned: OpenTransaction[], isCommit: boolean): void {
    const message =
      `${isCommit ? 'A committed' : 'An aborted'} transaction of the expired producer id ${orphaned[0]!.producerId} is ` +
      `still open on ${describePartitions(orphaned)} (KAFKA-20734), and blocks read_committed readers. ${ABORT_REMEDY}`
    if (isCommit) throw new MillraceError('TRANSACTION_UNRESOLVED', `${message}, which discards its records there`)
    this.topics.cluster.log.warn({}, message)
  }

  private warnAboutUnreadable(partitions: TopicPartition[]): void {
    for (const topic of getTopicNames(partitions)) {
      if (this.warnedTopics.has(topic)) continue
      this.warnedTopics.add(topic)
      this.topics.cluster.log.warn(
        { topic },
        `Without the Read ACL on the topic '${topic}', the job cannot verify that transactions end on its partitions. ` +
          'Grant it if the brokers run Kafka 4.3 or 4.4.0 (KAFKA-20734)',
      )
    }
  }
}

const ABORT_REMEDY = "Abort it with 'kafka-transactions.sh abort'"

/** `status` precedes InitProducerId, which moves the epoch by one, or by two if it aborts a transaction. */
function getReportedOutcome(status: TransactionStatus | undefined, acquired: Epoch): TransactionOutcome | undefined {
  if (status?.producerId !== acquired.producerId) return undefined
  const hasAborted = acquired.epoch > status.epoch + 1
  if (status.state === 'CompleteCommit') return hasAborted ? undefined : 'commit'
  return status.state === 'CompleteAbort' || (status.state === 'Ongoing' && hasAborted) ? 'abort' : undefined
}

function ignoreEndedTransaction(error: unknown): void {
  if (!hasCode(error, 'TRANSACTION_ABORTED')) throw error
}

function createUnknownOutcomeError(open: OpenTransaction[]): MillraceError {
  return new MillraceError(
    'TRANSACTION_UNRESOLVED',
    `Kafka skipped the marker of a transaction on ${describePartitions(open)} (KAFKA-20734), and its outcome cannot be ` +
      `derived. Grant Read on the job's output topics if it is missing. Otherwise: ${ABORT_REMEDY}, which may lose or ` +
      'repeat the output of one checkpoint',
  )
}

function describePartitions(partitions: TopicPartition[]): string {
  const listed = partitions.slice(0, MAX_LISTED_PARTITIONS).map(describePartition).join('; ')
  const remainingCount = partitions.length - MAX_LISTED_PARTITIONS
  return remainingCount > 0 ? `${listed}; and ${remainingCount} more partitions` : listed
}
