import type { Cursor } from '../operators/cursor.ts'
import type { Emit } from '../operators/operator.ts'
import type { FlowControl } from '../task/flow/flow-control.ts'
import { OperatorQueue } from './operator-queue.ts'
import { isPlainData } from './plain-data.ts'
import { copyMetadata } from './segment.ts'

/** Buffers what a loop that cannot be paused, such as a `poll` or a handler, emits while its chain is suspended. */
export class OutputQueue extends OperatorQueue {
  private readonly outputs = new Map<string | undefined, Emit>()
  private lastUnstorable: unknown

  constructor(
    cursor: Cursor,
    flow: FlowControl,
    /** A handler may modify any object after emitting it, so only copies of its output can be buffered. */
    private readonly emitter: 'source' | 'iterator' | 'handler',
  ) {
    super(cursor, flow)
  }

  /** Returns the function that the operator calls in place of `forward`. `tag` names a side output. */
  addOutput(forward: Emit, tag?: string): Emit {
    const { flow, records } = this
    this.outputs.set(tag, forward)
    // V8 shares type feedback among the closures of one literal. With a literal of its own, a source's `forward` is inlined.
    return this.emitter === 'source'
      ? (value) => {
          if (flow.isSuspended || records.length > 0) this.buffer(value, tag)
          else forward(value)
          flow.countRecord()
        }
      : (value) => {
          if (flow.isSuspended || records.length > 0) this.buffer(value, tag)
          else forward(value)
          flow.countRecord()
        }
  }

  run(): void {
    while (!this.flow.isSuspended && this.forwardOldest()) this.flow.countRecord()
  }

  private buffer(value: unknown, tag: string | undefined): void {
    const { cursor, records } = this
    if (isPlainData(value)) return records.push(value, cursor, tag)
    // An emitter that reuses one object is recognized by its second record.
    const isDistinct = this.lastUnstorable !== undefined && this.lastUnstorable !== value
    this.lastUnstorable = value
    if (this.isBlocked || (isDistinct && this.emitter !== 'handler')) return records.push(value, cursor, tag, true)
    if (records.length > 0) cursor.preserveMetadata(() => this.forwardAll())
    this.outputs.get(tag)!(value)
  }

  private forwardAll(): void {
    while (this.forwardOldest());
  }

  private forwardOldest(): boolean {
    const record = this.records.shift()
    if (record === undefined) return false
    copyMetadata(record, this.cursor)
    // A restored record can be for a side output that the job no longer reads.
    this.outputs.get(record.key as string | undefined)?.(record.value)
    return true
  }
}
