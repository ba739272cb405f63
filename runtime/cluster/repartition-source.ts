import type { RepartitionTopic, RepartitionReader, RepartitionTopics } from '../../core/spi/cluster.ts'
import { operatorListState } from '../../core/api/state-descriptors.ts'
import type { PollResult, SourceContext, SourcePartition, SourceReader } from '../../core/spi/source.ts'
import type { PlanEdge } from '../plan/execution-plan.ts'
import { BatchBuilder, type Batch } from '../exchange/batch.ts'
import type { Channel, Envelope } from '../exchange/network.ts'
import type { RelayedFailure } from '../failures/failure-relay.ts'
import { dropBatchRecords, type SourcePosition } from '../in-flight/skipped-records.ts'
import type { ChainBindings } from '../operators/operator.ts'
import { NOT_STARTED, restoreProgress, type Progress } from '../time/progress.ts'
import { decodeFailure, decodeMessage, isFailure } from './message.ts'

const MAX_POLL_BYTES = 1024 * 1024
/** Part of operator ids in checkpoints, so it cannot be renamed. */
const ID_PREFIX = '$inbox-'

/**
 * A subtask's offset in its partition of a repartition topic, and each sender's progress at that offset. It is stored.
 */
export interface RepartitionPosition {
  readonly offset: number
  /** By input, then by sender. */
  readonly progress: readonly Progress[]
  /** The source records that `millrace offsets skip` has marked, until the partition's backlog has been read. */
  readonly skipped?: readonly SourcePosition[]
}

export const repartitionSourceState = { $position: operatorListState<RepartitionPosition>() }
export type RepartitionSourceContext = SourceContext<never, typeof repartitionSourceState> &
  Partial<Pick<ChainBindings, 'deadLetters'>>

export function getRepartitionSourceId({ position }: RepartitionTopic): string {
  return ID_PREFIX + position
}

export function isRepartitionSourceId(id: string): boolean {
  return id.startsWith(ID_PREFIX)
}

export interface RepartitionSourceSetup {
  readonly topic: RepartitionTopic
  /** The edges that the repartition topic carries. */
  readonly inputs: readonly PlanEdge[]
  /** The inputs whose end the job waits for. */
  readonly awaited: ReadonlySet<PlanEdge>
  /** If set, the source finishes at the partition's end offset at the time of opening. */
  readonly isDraining: boolean
  readonly deliver: (envelope: Envelope) => void
}

/**
 * Reads the batches that all subtasks have sent to one operator of this subtask, and delivers them as local channels
 * would.
 */
export class RepartitionSource implements SourceReader {
  readonly measureLag: SourceReader['measureLag']
  /** By input, then by sender. */
  private readonly channels: Channel[]
  private readonly progress: Progress[]
  private readonly partition: SourcePartition<never>
  private unprocessedBatchCount = 0
  private hasResumed = false
  private savedOffset = 0

  static async open(
    setup: RepartitionSourceSetup,
    topics: RepartitionTopics,
    context: RepartitionSourceContext,
  ): Promise<RepartitionSource> {
    const [saved] = context.state.$position.get()
    const reader = await topics.read(setup.topic, context.subtaskIndex, saved?.offset ?? 0, context)
    return new RepartitionSource(setup, reader, context, saved?.progress, saved?.skipped)
  }

  private constructor(
    private readonly setup: RepartitionSourceSetup,
    private readonly reader: RepartitionReader,
    private readonly context: RepartitionSourceContext,
    savedProgress: readonly Progress[] = [],
    private skipped?: readonly SourcePosition[],
  ) {
    const { parallelism, subtaskIndex: receiver } = context
    this.channels = setup.inputs.flatMap(({ index: edge }) =>
      Array.from({ length: parallelism }, (_, sender) => ({ edge, sender, receiver })),
    )
    this.progress = this.channels.map((_, index) => restoreProgress(savedProgress[index] ?? NOT_STARTED))
    this.partition = context.addPartition(reader.name)
    this.measureLag = reader.measureLag?.bind(reader)
  }

  poll(maxRecords: number): PollResult {
    if (!this.hasResumed) this.redeliverProgress()
    let result: PollResult = 'more'
    for (let records = 0, bytes = 0; records < maxRecords && bytes < MAX_POLL_BYTES;) {
      const encoded = this.reader.next()
      if (encoded === undefined) {
        result = 'waiting'
        break
      }
      if (isFailure(encoded)) {
        this.receiveFailure(decodeFailure(encoded))
        records++
        continue
      }
      const { input, sender, batch } = decodeMessage(encoded)
      this.deliverBatch(
        input * this.context.parallelism + sender,
        this.skipped ? dropBatchRecords(batch, this.skipped) : batch,
      )
      records += batch.values.length + 1
      bytes += encoded.length
    }
    this.partition.lag = this.reader.lag
    this.partition.caughtUp = result === 'waiting' && this.reader.lag === 0
    if (!this.hasEnded()) return result
    if (result === 'more') this.context.wake()
    return 'finished'
  }

  /**
   * False until the operator has consumed all batches but the one that it is processing, which defers the next poll.
   */
  get hasCredit(): boolean {
    return this.unprocessedBatchCount <= 1
  }

  credit(): void {
    if (--this.unprocessedBatchCount === 1) this.context.wake()
  }

  /** The senders checkpoint on their own, so this subtask's barrier enters their channels here. */
  sendBarrier(): void {
    for (const channel of this.channels) this.setup.deliver({ kind: 'barrier', channel })
  }

  snapshotState(): void {
    this.savedOffset = this.reader.offset
    if (this.savedOffset >= this.reader.initialEnd) this.skipped = undefined
    const { savedOffset: offset, progress, skipped } = this
    this.context.state.$position.update([{ offset, progress, ...(skipped && { skipped }) }])
  }

  checkpointCommitted(): void {
    this.reader.trim(this.savedOffset)
  }

  /** Redelivers the restored progress, since a sender does not repeat it and may already have finished. */
  private redeliverProgress(): void {
    this.hasResumed = true
    this.progress.forEach((progress, index) => this.deliverBatch(index, new BatchBuilder().take(progress)))
  }

  private receiveFailure(failure: RelayedFailure): void {
    if (this.context.deadLetters?.addRelayedFailure(failure)) return
    const { operatorName, position, reason } = failure.report
    this.context.log.error(
      { operator: operatorName },
      `'${operatorName}' failed on the record at ${position} before this start: ${reason}. It gets no dead letter, since ` +
        `the job no longer has onError or a deadLetterTopic for the source '${failure.sourceName}'`,
    )
  }

  private deliverBatch(index: number, batch: Batch): void {
    this.progress[index] = batch.progress
    this.unprocessedBatchCount++
    this.setup.deliver({ kind: 'batch', channel: this.channels[index]!, batch })
  }

  private hasEnded(): boolean {
    const { isDraining, inputs, awaited } = this.setup
    if (isDraining) return this.reader.offset >= this.reader.initialEnd
    const isAwaited = (index: number): boolean => awaited.has(inputs[Math.floor(index / this.context.parallelism)]!)
    return this.progress.every(({ watermark }, index) => watermark === Infinity || !isAwaited(index))
  }
}
