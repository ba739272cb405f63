import type { SinkContext } from '../../../core/spi/sink.ts'
import { Cluster } from '../client/cluster.ts'
import { Topics } from '../client/topics.ts'
import { frameRecords } from '../produce/framing.ts'
import { createIdempotentProducer, type OutputTarget, type Producer } from '../produce/producer.ts'
import type { RecordListWriter } from '../records/record-list.ts'
import { requireTransactionTopics, withTransactionCluster } from '../transactions/transaction-cluster.ts'
import { TopicLayouts } from './topic-layouts.ts'

/** How a sink's encoded records get to Kafka. */
export interface Delivery {
  /** Whether `byteCount` bytes of records should wait for more, until the barrier at the latest. */
  isHolding?(byteCount: number): boolean
  /** Empties `list`. Its records precede those of a later call only if the result has been awaited. */
  send(target: OutputTarget, list: RecordListWriter): Promise<void> | undefined
  /** Returns a promise if more than `MAX_UNACKNOWLEDGED_BYTES` are unacknowledged, which applies backpressure. */
  waitForCapacity?(): Promise<void> | undefined
  /** Called at each barrier. Resolves when the checkpoint may commit without a loss of sent records. */
  finishCheckpoint(): Promise<void> | undefined
  close(): void
}

const MAX_UNACKNOWLEDGED_BYTES = 8 * 1024 * 1024
/** A smaller list is framed by the transaction's producer, which merges it with those of other flushes and subtasks. */
const MIN_FRAMED_BYTES = 32 * 1024
/** A request has one batch for each partition, so this is also what one round trip carries. */
const MAX_HELD_BYTES = 2 * 1024 * 1024

/** `topics` are those known up front, so that a missing one is reported before any record is read. */
export async function openExactlyOnceDelivery(topics: string[], context: SinkContext): Promise<Delivery> {
  if (context.subtaskIndex === 0) await requireTransactionTopics(topics, context)
  return new ExactlyOnceDelivery(context)
}

export function openAtLeastOnceDelivery(names: string[], context: SinkContext): Promise<Delivery> {
  return Cluster.connect(context, async (cluster) => {
    const topics = new Topics(cluster)
    const [producer] = await Promise.all([
      createIdempotentProducer(topics),
      topics.require(names, { autoCreate: true }),
    ])
    return new AtLeastOnceDelivery(cluster, producer, context)
  })
}

/**
 * The first records of a checkpoint are sent at once, which requests a commit and opens the transaction. Further ones are
 * invisible until that commit anyway, so they are held to make large batches, which the subtask frames and compresses.
 */
class ExactlyOnceDelivery implements Delivery {
  private readonly layouts: TopicLayouts
  /** Since the last barrier. */
  private sentBytes = 0
  /** A sink that wraps this one may forward only `write` and `flush`, and would then lose held records. */
  private hasSeenBarrier = false

  constructor(private readonly context: SinkContext) {
    this.layouts = new TopicLayouts(withTransactionCluster(context))
  }

  isHolding(byteCount: number): boolean {
    return this.hasSeenBarrier && this.sentBytes >= MIN_FRAMED_BYTES && byteCount < MAX_HELD_BYTES
  }

  send(target: OutputTarget, list: RecordListWriter): Promise<void> | undefined {
    const { transaction } = this.context
    this.sentBytes += list.size
    const layout = list.size < MIN_FRAMED_BYTES ? undefined : this.layouts.get(target.topic)
    const framed = layout && frameRecords(list.view(), target.compression, layout)
    if (framed) list.clear()
    else transaction.send({ target, bytes: list.take() })
    return framed?.then(({ framing, bytes }) => transaction.send({ target: { ...target, framing }, bytes }))
  }

  finishCheckpoint(): undefined {
    this.hasSeenBarrier = true
    this.sentBytes = 0
  }

  close(): void {
    this.layouts.close()
  }
}

class AtLeastOnceDelivery implements Delivery {
  private unacknowledgedBytes = 0

  constructor(
    private readonly cluster: Cluster,
    private readonly producer: Producer,
    private readonly context: SinkContext,
  ) {}

  send(target: OutputTarget, records: RecordListWriter): undefined {
    const list = records.take()
    this.unacknowledgedBytes += list.length
    this.producer.write(target, list).then(
      () => (this.unacknowledgedBytes -= list.length),
      (error: unknown) => this.cluster.signal.aborted || this.context.fail(error),
    )
  }

  waitForCapacity(): Promise<void> | undefined {
    return this.unacknowledgedBytes > MAX_UNACKNOWLEDGED_BYTES ? this.producer.flush() : undefined
  }

  finishCheckpoint(): Promise<void> {
    return this.producer.flush()
  }

  close(): void {
    this.cluster.close()
    this.producer.abort(this.cluster.signal.reason)
  }
}
