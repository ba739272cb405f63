import type { MessagePort } from 'node:worker_threads'
import type { Batch } from './batch.ts'
import { decodeBatch, encodeBatch, type EncodedBatch } from './batch-codec.ts'
import { isPooled, messageBuffers } from './buffer-pool.ts'

/** One edge, between two subtasks. */
export interface Channel {
  readonly edge: number
  readonly sender: number
  readonly receiver: number
}

/** Batches and barriers go to a channel's receiver, in order. A credit goes back for each batch processed. */
export type Envelope =
  | { readonly kind: 'batch'; readonly channel: Channel; readonly batch: Batch }
  | { readonly kind: 'barrier' | 'credit'; readonly channel: Channel }

export function getThreadIndex(subtask: number, threadCount: number): number {
  return subtask % threadCount
}

export type Deliver = (subtask: number, envelope: Envelope) => void

export interface Transport {
  send(envelope: Envelope): void
  close(): void
}

/** An envelope between two threads. A credit returns the `doubles` of a batch, so that its sender can reuse them. */
type EnvelopeMessage =
  | { readonly kind: 'batch'; readonly channel: Channel; readonly batch: EncodedBatch }
  | { readonly kind: 'barrier' | 'credit'; readonly channel: Channel; readonly doubles?: Float64Array | undefined }

/** Delivers envelopes between subtasks: by reference within a thread, and encoded between threads. */
export class Network implements Transport {
  /** The `doubles` of the batches whose credit is outstanding, by the index of the thread that sent them. */
  private readonly receivedDoubles: Float64Array<ArrayBuffer>[][]

  constructor(
    /** The port to each thread, by thread index. The entry of this thread is undefined. */
    private readonly peers: readonly (MessagePort | undefined)[],
    private readonly deliver: Deliver,
  ) {
    this.receivedDoubles = peers.map(() => [])
    for (const [threadIndex, peer] of peers.entries())
      peer?.on('message', (message: EnvelopeMessage) => this.receive(threadIndex, message))
  }

  send(envelope: Envelope): void {
    const subtask = getDestinationSubtask(envelope)
    const threadIndex = getThreadIndex(subtask, this.peers.length)
    const peer = this.peers[threadIndex]
    if (peer === undefined) return this.deliver(subtask, envelope)
    const { kind, channel } = envelope
    if (kind === 'batch') {
      const batch = encodeBatch(envelope.batch)
      return peer.postMessage({ kind, channel, batch }, listBuffers(batch.doubles, batch.bytes))
    }
    const doubles = kind === 'credit' ? this.receivedDoubles[threadIndex]!.pop() : undefined
    peer.postMessage({ kind, channel, doubles }, listBuffers(doubles))
  }

  close(): void {
    for (const peer of this.peers) peer?.close()
  }

  private receive(threadIndex: number, message: EnvelopeMessage): void {
    const { kind, channel } = message
    if (kind === 'batch' && isPooled(message.batch.doubles))
      this.receivedDoubles[threadIndex]!.push(message.batch.doubles)
    if (kind !== 'batch' && message.doubles) messageBuffers.recycle(message.doubles)
    const envelope = kind === 'batch' ? { kind, channel, batch: decodeBatch(message.batch) } : { kind, channel }
    this.deliver(getDestinationSubtask(envelope), envelope)
  }
}

function listBuffers(...views: (ArrayBufferView | undefined)[]): ArrayBuffer[] {
  return views.flatMap((view) => (view?.buffer as ArrayBuffer) ?? [])
}

function getDestinationSubtask({ kind, channel }: Envelope): number {
  return kind === 'credit' ? channel.sender : channel.receiver
}
