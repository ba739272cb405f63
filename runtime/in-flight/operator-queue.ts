import type { Cursor } from '../operators/cursor.ts'
import type { FlowControl } from '../task/flow/flow-control.ts'
import { RecordQueue, type StoredSegment } from './record-queue.ts'

/**
 * The records that an operator has accepted and not yet passed on. The chain's loop runs it, and checkpoints store it.
 */
export abstract class OperatorQueue {
  readonly records = new RecordQueue()
  /** Set by the chain while restored records must wait. */
  isBlocked = false
  /** How many inputs have had their outcome. Undefined if each has it before the operator's input returns. */
  completedCount: number | undefined = undefined

  constructor(
    protected readonly cursor: Cursor,
    protected readonly flow: FlowControl,
  ) {}

  get isEmpty(): boolean {
    return this.records.length === 0
  }

  /** Whether `run` would make progress. */
  get canRun(): boolean {
    return !this.isEmpty
  }

  /** Whether the operators before this one must wait. */
  get isFull(): boolean {
    return false
  }

  /** Whether `snapshot` may be called. */
  get isStorable(): boolean {
    return this.records.isStorable
  }

  /** The output watermark of the oldest record, or Infinity. */
  get watermark(): number {
    return this.records.peek()?.outputWatermark ?? Infinity
  }

  /** Passes records on until the chain is suspended. It overwrites the cursor's metadata. */
  abstract run(): void

  /** Works towards `isStorable` without passing records on, until the chain is suspended. False if it cannot. */
  prepareSnapshot(): boolean {
    return false
  }

  snapshot(): StoredSegment[] {
    return this.records.snapshot()
  }

  close(): void {
    this.records.close()
  }
}
