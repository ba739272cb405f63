import { Copier } from '../../state/codec/index.ts'
import { checkKey, KEY_GROUPS, getSubtaskIndex } from '../../state/key-groups.ts'
import type { PlanEdge } from '../plan/execution-plan.ts'
import { isPlainData } from '../in-flight/plain-data.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { Emit } from '../operators/operator.ts'
import { NOT_STARTED, isSameProgress, type Progress } from '../time/progress.ts'
import { BatchBuilder } from './batch.ts'
import type { FlowControl } from '../task/flow/flow-control.ts'
import { SizeSampler } from '../task/flow/size-sampler.ts'
import type { Channel, Envelope } from './network.ts'
import { createEdgeGroupSelector } from './partition-check.ts'

/**
 * The maximum number of unprocessed batches in a channel. It is small, since a barrier must wait for them or store
 * them.
 */
const CREDITS_PER_CHANNEL = 3

/** Returns the subtasks that `subtask` sends to, or receives from, along `edge`. */
export function listPeerSubtasks(edge: PlanEdge, subtask: number, parallelism: number): number[] {
  return edge.isLocal ? [subtask] : Array.from({ length: parallelism }, (_, index) => index)
}

interface OutputChannel {
  readonly channel: Channel
  readonly builder: BatchBuilder
  credits: number
  sentProgress: Progress
}

/**
 * One subtask's sending end of an edge between two operator chains. It partitions records into one batch per channel.
 */
export class ExchangeWriter {
  readonly write: Emit
  private readonly outputChannels: OutputChannel[]

  constructor(
    private readonly edge: PlanEdge,
    cursor: Cursor,
    flow: FlowControl,
    sender: number,
    parallelism: number,
    private readonly send: (envelope: Envelope) => void,
  ) {
    this.outputChannels = listPeerSubtasks(edge, sender, parallelism).map((receiver) => ({
      channel: { edge: edge.index, sender, receiver },
      builder: new BatchBuilder(),
      credits: CREDITS_PER_CHANNEL,
      sentProgress: NOT_STARTED,
    }))
    this.write = createPartitioner(
      edge,
      this.outputChannels.map((output) => output.builder),
      cursor,
      new SizeSampler(flow),
      sender,
      parallelism,
    )
  }

  get hasCredit(): boolean {
    return this.outputChannels.every((output) => output.credits > 0)
  }

  /** Sends the pending batches, even without credit. The next unit of work waits for `hasCredit`. */
  flush(progress: Progress): void {
    const carriesWatermarks = this.edge.partitioning !== 'broadcast'
    for (const output of this.outputChannels) {
      if (output.builder.isEmpty && (!carriesWatermarks || isSameProgress(progress, output.sentProgress))) continue
      output.credits--
      output.sentProgress = progress
      this.send({ kind: 'batch', channel: output.channel, batch: output.builder.take(progress) })
    }
  }

  sendBarrier(): void {
    for (const { channel } of this.outputChannels) this.send({ kind: 'barrier', channel })
  }

  addCredit({ receiver }: Channel): void {
    this.outputChannels[this.outputChannels.length === 1 ? 0 : receiver]!.credits++
  }
}

/**
 * Returns the function that routes a record to its channels.
 *
 * Records are copied on every edge that might cross threads, so that results never depend on the thread layout. A
 * record that the edge owns (see `PlanEdge.ownership`) is referenced by nothing else and needs no copy. The poll size
 * bounds the memory of such records.
 */
function createPartitioner(
  edge: PlanEdge,
  builders: BatchBuilder[],
  cursor: Cursor,
  sizeSampler: SizeSampler,
  sender: number,
  parallelism: number,
): Emit {
  const copier = new Copier()
  const { ownership } = edge
  const copy = (value: unknown): unknown => {
    sizeSampler.add(value)
    return copier.copy(value)
  }
  const copyUnlessOwned = (value: unknown): unknown => (ownership?.isOwned ? value : copy(value))
  switch (edge.partitioning) {
    case 'forward':
      if (ownership && edge.to.transfersOwnership) return (value) => builders[0]!.add(copyUnlessOwned(value), cursor)
      // The sender may reuse its object while the record waits in the batch. A copy would change any other value.
      return (value) => {
        sizeSampler.add(value)
        builders[0]!.add(!ownership?.isOwned && isPlainData(value) ? copier.copy(value) : value, cursor)
      }
    case 'broadcast':
      return (value) => builders.forEach((builder) => builder.add(copy(value), cursor))
    case 'rebalance': {
      let nextIndex = sender
      return (value) => {
        builders[nextIndex]!.add(copyUnlessOwned(value), cursor)
        nextIndex = (nextIndex + 1) % builders.length
      }
    }
    case 'key': {
      const keySelector = edge.keySelector!
      const builderByKeyGroup = Array.from(
        { length: KEY_GROUPS },
        (_, group) => builders[getSubtaskIndex(group, builders.length)]!,
      )
      const getKeyGroup = createEdgeGroupSelector(edge, cursor, sender, parallelism)
      const singleBuilder = builders.length === 1 && !edge.partitionedBy ? builders[0] : undefined
      return (value) => {
        const key = checkKey(keySelector(value))
        const builder = singleBuilder ?? builderByKeyGroup[getKeyGroup(key)]!
        builder.add(copyUnlessOwned(value), cursor, key)
      }
    }
  }
}
