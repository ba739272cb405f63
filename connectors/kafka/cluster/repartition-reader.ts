import { setTimeout as sleep } from 'node:timers/promises'
import type { RepartitionListener, RepartitionReader } from '../../../core/spi/cluster.ts'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { deleteRecordsBefore } from '../client/offsets.ts'
import { measurePartitionLags } from '../client/lag.ts'
import { describePartition, getPartitionName } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { Fetcher } from '../fetch/fetcher.ts'
import type { IdentifiedPartition, PartitionBuffer } from '../fetch/partition-buffer.ts'
import type { Batch } from '../records/batch.ts'
import { RecordCursor } from '../records/cursor.ts'

const TRIM_INTERVAL_MS = 5000

/** Reads the committed records of one partition of a repartition topic, and deletes those that are checkpointed. */
export class KafkaRepartitionReader implements RepartitionReader {
  readonly name: string
  private readonly fetcher: Fetcher
  private readonly buffer: PartitionBuffer
  private readonly cursor = new RecordCursor()
  private openBatch: Batch | undefined
  private trimOffset = 0
  private isTrimming = false

  constructor(
    private readonly topics: Topics,
    origin: IdentifiedPartition,
    public offset: number,
    readonly initialEnd: number,
    listener: RepartitionListener,
  ) {
    this.name = getPartitionName(origin)
    this.fetcher = new Fetcher(topics, {
      onFetched: () => listener.wake(),
      onOutOfRange: (_, start, end) => this.throwInputLost(`holds the offsets ${start} to ${end}`),
      onTruncated: (_, endOffset) => this.throwInputLost(`was truncated to offset ${endOffset}`),
      onTopicRemoved: (_, reason) => this.throwInputLost(`has been ${reason}`),
      onError: (error) => listener.fail(error),
    })
    this.buffer = this.fetcher.add(origin, offset)
  }

  get lag(): number | undefined {
    const end = this.buffer.lastStableOffset
    return end === undefined ? undefined : Math.max(end - this.offset, 0)
  }

  measureLag(): Promise<Map<string, number | Error>> {
    const { topic, partition } = this.buffer
    return measurePartitionLags(this.topics, () => [{ topic, partition, offset: this.offset }])
  }

  next(): Buffer | undefined {
    const { buffer, cursor } = this
    for (let batch = buffer.head; batch; batch = buffer.head) {
      if (batch !== this.openBatch) cursor.open((this.openBatch = batch))
      while (cursor.next()) {
        if (cursor.offset < this.offset) continue
        this.offset = cursor.offset + 1
        return cursor.getValue() ?? Buffer.alloc(0)
      }
      cursor.close()
      buffer.dropHead()
      this.fetcher.resume()
    }
    this.openBatch = undefined
    this.offset = Math.max(this.offset, buffer.fetchOffset)
    return undefined
  }

  trim(offset: number): void {
    if (offset <= this.trimOffset) return
    this.trimOffset = offset
    if (!this.isTrimming) void this.runTrimLoop()
  }

  /** After an error `isTrimming` stays true, which disables trimming: the topic then only grows. */
  private async runTrimLoop(): Promise<void> {
    const { signal, log } = this.topics.cluster
    this.isTrimming = true
    try {
      for (let trimmedOffset = 0; trimmedOffset < this.trimOffset;) {
        await deleteRecordsBefore(this.topics, this.buffer, (trimmedOffset = this.trimOffset))
        await sleep(TRIM_INTERVAL_MS, undefined, { signal })
      }
      this.isTrimming = false
    } catch (error) {
      if (!signal.aborted) log.warn({}, `${getErrorMessage(error)}. The job continues, but the topic will grow`)
    }
  }

  private throwInputLost(reason: string): never {
    throw new MillraceError(
      'INPUT_LOST',
      `In-flight records between subtasks are lost: the job is at offset ${this.offset} of ` +
        `${describePartition(this.buffer)}, which ${reason}. Start the job from a savepoint with --from-savepoint`,
    )
  }
}
