import type { CellFormat } from '../cells/cell-format.ts'
import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import { SortedTimes } from './sorted-times.ts'

const NONE: readonly number[] = []
/** The later timers of every shared cell, which are none. It saves a field in each of the other cells. */
const SHARED = new SortedTimes()

/** One key's timers in one domain. */
export class TimerCell {
  /** The earliest timer, or Infinity. Most keys have only one. */
  first = Infinity
  /** The time of the key's only valid timer index entry, which is at most `first`. */
  indexedTime = Infinity
  /** True for each time that was added, false for each that was removed. Undefined unless changes are tracked. */
  changes: Map<number, boolean> | undefined = undefined
  private later: SortedTimes | undefined = undefined

  /** Returns the cell for all keys whose only timer, and whose timer index entry, is at `time`. */
  static createShared(time: number): TimerCell {
    const cell = new TimerCell()
    cell.first = cell.indexedTime = time
    cell.later = SHARED
    return cell
  }

  /** A shared cell must not be modified, nor track changes. */
  get isShared(): boolean {
    return this.later === SHARED
  }

  /** Returns this cell, or a copy of it if it is shared. */
  toMutable(): TimerCell {
    if (!this.isShared) return this
    const cell = new TimerCell()
    cell.first = cell.indexedTime = this.first
    return cell
  }

  get size(): number {
    return this.first === Infinity ? 0 : 1 + (this.later?.size ?? 0)
  }

  /** Returns whether the timer is new. */
  add(time: number): boolean {
    const { first } = this
    if (time === first) return false
    if (first !== Infinity && !(this.later ??= new SortedTimes()).add(Math.max(time, first))) return false
    this.first = Math.min(time, first)
    this.changes?.set(time, true)
    return true
  }

  delete(time: number): boolean {
    if (time === this.first) this.first = this.later?.shift() ?? Infinity
    else if (!this.later?.delete(time)) return false
    this.changes?.set(time, false)
    return true
  }

  /** Returns all timers except the first, in order. */
  laterTimes(): readonly number[] {
    return this.later?.toArray() ?? NONE
  }
}

export const timerFormat: CellFormat<TimerCell> = {
  /** Includes the in-memory part of the timer index, and the garbage that saving it creates. */
  overhead: 290,

  count: (cell) => cell.size,

  track(cell): void {
    if (!cell.isShared) cell.changes = new Map()
  },

  untrack(cell): void {
    cell.changes = undefined
  },

  isTracked: (cell) => cell.changes !== undefined,

  write(cell, encoder, changesOnly): void {
    encoder.write(cell.indexedTime)
    if (changesOnly) {
      const times = [...cell.changes!.keys()]
      for (const added of [false, true]) {
        writeTimes(
          times.filter((time) => cell.changes!.get(time) === added),
          encoder,
        )
      }
    } else {
      encoder.write(cell.first)
      writeTimes(cell.laterTimes(), encoder)
    }
  },

  read(decoder: ValueDecoder, base?: TimerCell): TimerCell {
    const cell = base ?? new TimerCell()
    cell.indexedTime = decoder.read() as number
    if (base) for (let remaining = decoder.varint(); remaining > 0; remaining--) cell.delete(decoder.read() as number)
    else cell.first = decoder.read() as number
    for (let remaining = decoder.varint(); remaining > 0; remaining--) cell.add(decoder.read() as number)
    return cell
  },
}

function writeTimes(times: readonly number[], encoder: ValueEncoder): void {
  encoder.out.varint(times.length)
  for (const time of times) encoder.write(time)
}
