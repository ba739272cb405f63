import type { MutableState } from '../../core/spi/state.ts'
import { undoLog } from '../undo/undo-log.ts'
import type { ItemConverter } from './item-converter.ts'
import type { Slot } from './slot.ts'

const MIN_CHANGES_PER_SAMPLE = 256
/** Larger values are sampled less often, so that the cost per change stays constant. */
const BYTES_PER_SKIPPED_CHANGE = 8

/** Its cell is the user's own object. `ItemFormat` calls the serializer when it writes or reads the cell. */
export class MutableHandle implements MutableState<unknown> {
  /** The stored form of a recent value, which stands for each value in the cache's memory estimate. */
  private sample: unknown = ''
  private changesUntilSample = 0
  /** The value that the undo log last saved a copy of, and the transaction in which it did. */
  private loggedValue: unknown = undefined
  private loggedTransactionId = -1

  constructor(
    private readonly slot: Slot<unknown>,
    private readonly converter: ItemConverter,
    private readonly tracksMemory: boolean,
  ) {}

  peek(): unknown {
    return this.slot.get()
  }

  modify(): unknown {
    const value = this.slot.get()
    if (value === undefined) return undefined
    if (undoLog.isActive) this.logValue(value)
    this.slot.markChanged()
    this.recordChange(value, false)
    return value
  }

  set(value: unknown): void {
    if (value === undefined) return this.clear()
    const isAddition = this.slot.get() === undefined
    this.slot.set(value)
    if (undoLog.isActive && undoLog.isStrict) undoLog.addCheck(this.checkValue)
    this.recordChange(value, isAddition)
  }

  clear(): void {
    this.slot.set(undefined)
  }

  /** Only a copy can revert a change in place. */
  private logValue(value: unknown): void {
    if (!undoLog.isStrict) return undoLog.abandon()
    if (value === this.loggedValue && undoLog.transactionId === this.loggedTransactionId) return
    undoLog.add(this.restoreValue, this.converter.toStored(value), undefined, undefined)
    undoLog.addCheck(this.checkValue)
    this.loggedValue = value
    this.loggedTransactionId = undoLog.transactionId
  }

  private readonly restoreValue = (storedValue: unknown): void =>
    void this.slot.set(this.converter.toUncopiedValue(storedValue))

  private readonly checkValue = (): void => {
    const value = this.slot.get()
    if (value !== undefined) this.converter.toStored(value)
  }

  private recordChange(value: unknown, isAddition: boolean): void {
    if (!this.tracksMemory) return
    if (this.changesUntilSample-- <= 0) {
      const serializedValue = (this.sample = this.converter.toStored(value)) as string
      this.changesUntilSample = MIN_CHANGES_PER_SAMPLE + serializedValue.length / BYTES_PER_SKIPPED_CHANGE
    }
    this.slot.trackMemory(this.sample, isAddition)
  }
}
