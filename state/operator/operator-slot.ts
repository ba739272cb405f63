import { ByteWriter } from '../../core/util/bytes.ts'
import type { StateFormat } from '../cells/cell-format.ts'
import { restoreCell, type Slot } from '../handles/slot.ts'
import type { OperatorStatePart } from '../snapshot.ts'
import { undoLog } from '../undo/undo-log.ts'
import { readPart, writeDelta, writePart } from './parts.ts'

/** A smaller part is always written whole. */
const MIN_INCREMENTAL_BYTES = 4096
/** The buffer of the last full write is reused unless it is more than this many times as large as needed. */
const MAX_CAPACITY_RATIO = 4

/** Holds one subtask's cell of one operator state. */
export class OperatorSlot<Cell> implements Slot<Cell> {
  private cell: Cell | undefined = undefined
  private isChanged = true
  /** The bytes of the last full write. Undefined once a delta follows it. */
  private lastSaved: ByteWriter | undefined = undefined
  /** The remaining budget for deltas after the last full write. Initially the size of that write. */
  private remainingDeltaBytes = 0
  /** The number of items in the last whole part. */
  private baseCount = 0

  constructor(
    private readonly format: StateFormat,
    restored: Uint8Array | undefined,
  ) {
    const cell = restored && readPart(restored, format)
    if (cell && format.count(cell) > 0) this.cell = cell as Cell
  }

  get(): Cell | undefined {
    return this.cell
  }

  set(cell: Cell | undefined): Cell | undefined {
    const previous = this.cell
    if (undoLog.isActive) undoLog.add(restoreCell, this as Slot<unknown>, previous, undefined)
    this.cell = cell
    this.markChanged()
    return previous
  }

  markChanged(): void {
    this.isChanged = true
  }

  /** Operator state is always in memory, outside the cache's budget. */
  trackMemory(): void {}

  /** Returns the change since the last call, or undefined if there is none. The first call returns the entire part. */
  snapshot(): Pick<OperatorStatePart, 'bytes' | 'isDelta'> | undefined {
    if (!this.isChanged) return undefined
    this.isChanged = false
    const delta = this.encodeDelta()
    const change = delta ? { bytes: delta, isDelta: true } : this.encodeWhole()
    if (this.cell !== undefined && this.remainingDeltaBytes > 0) this.format.track(this.cell, Infinity)
    else if (this.cell !== undefined) this.format.untrack(this.cell)
    return change
  }

  /**
   * Returns undefined once the deltas would exceed the size of the last full write, or half of its items are removed.
   */
  private encodeDelta(): Buffer | undefined {
    const { cell, format } = this
    if (cell === undefined || !format.isTracked(cell) || 2 * format.count(cell) < this.baseCount) return undefined
    const bytes = writeDelta(cell, format)
    if (bytes.length > this.remainingDeltaBytes) return undefined
    this.remainingDeltaBytes -= bytes.length
    this.lastSaved = undefined
    return bytes
  }

  /** Returns undefined if the bytes are unchanged. Many operators set the same list again at every checkpoint. */
  private encodeWhole(): { bytes: Buffer } | undefined {
    const { cell, format } = this
    const bytes = writePart(cell, format)
    this.remainingDeltaBytes = bytes.length < MIN_INCREMENTAL_BYTES ? 0 : bytes.length
    this.baseCount = cell === undefined ? 0 : format.count(cell)
    if (this.lastSaved?.view().equals(bytes)) return undefined
    // The caller may transfer the result to another thread.
    this.saveCopy(bytes)
    return { bytes }
  }

  private saveCopy(bytes: Buffer): void {
    const capacity = this.lastSaved?.buffer.length ?? Infinity
    if (capacity > MAX_CAPACITY_RATIO * bytes.length) this.lastSaved = new ByteWriter(bytes.length)
    this.lastSaved!.length = 0
    this.lastSaved!.raw(bytes)
  }
}
