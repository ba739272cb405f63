import type { AggregateFunction, AggregatingState } from '../../core/spi/state.ts'
import type { Item } from '../cells/item-format.ts'
import { copyGraph } from '../codec/index.ts'
import { AccumulatorGuard } from '../undo/accumulator-guard.ts'
import type { ItemConverter } from './item-converter.ts'
import type { Slot } from './slot.ts'
import { SingleHandle } from './value-handle.ts'

const NOT_COPIED = Symbol('not copied')

/**
 * The base of reducing and aggregating state. Copying a large accumulator on each `add` would be slow, so the user's
 * function gets the stored accumulator, and inputs and results are copied instead. All copies preserve shared
 * references, so the result does not depend on which copies were made.
 */
abstract class AccumulatorHandle extends SingleHandle implements AggregatingState<unknown, unknown> {
  /** Cleared by the first input that cannot be copied, such as a class instance. */
  private copiesInput = true
  private readonly guard = new AccumulatorGuard((value, accumulator) => this.accumulate(value, accumulator))

  abstract get(): unknown
  protected abstract createInitial(value: unknown): unknown
  protected abstract accumulate(value: unknown, accumulator: unknown): unknown

  add(value: unknown): void {
    const storedValue = this.readStoredValue()
    if (storedValue === undefined) return this.writeAccumulator(this.createInitial(value))
    const accumulator = this.converter.toUncopiedValue(storedValue)
    const input = typeof accumulator === 'object' && !this.converter.serializer ? this.copyInput(value) : NOT_COPIED
    if (input !== NOT_COPIED) this.guard.prepareAdd(input, accumulator)
    else if (!this.converter.serializer) this.guard.prepareChange(accumulator)
    const result = this.accumulate(input === NOT_COPIED ? value : input, accumulator)
    if (input === NOT_COPIED || result !== accumulator) return this.writeAccumulator(result)
    this.guard.checkResult(result)
    this.writeStoredValue(result)
  }

  private writeAccumulator(accumulator: unknown): void {
    if (typeof accumulator === 'object') this.writeStoredValue(this.converter.toStoredAccumulator(accumulator))
    else this.writeValue(accumulator)
  }

  private copyInput(value: unknown): unknown {
    if (!this.copiesInput) return NOT_COPIED
    const copy = tryCopy(value)
    this.copiesInput = copy !== NOT_COPIED
    return copy
  }
}

export class ReducingHandle extends AccumulatorHandle {
  constructor(
    slot: Slot<Item>,
    converter: ItemConverter,
    private readonly reduce: (a: unknown, b: unknown) => unknown,
  ) {
    super(slot, converter)
  }

  get(): unknown {
    const storedValue = this.readStoredValue()
    return storedValue === undefined ? undefined : this.converter.toAccumulator(storedValue)
  }

  protected createInitial(value: unknown): unknown {
    return value
  }

  protected accumulate(value: unknown, accumulator: unknown): unknown {
    return this.reduce(accumulator, value)
  }
}

export class AggregatingHandle extends AccumulatorHandle {
  private copiesResult = true

  constructor(
    slot: Slot<Item>,
    converter: ItemConverter,
    private readonly aggregate: AggregateFunction<unknown, unknown, unknown>,
  ) {
    super(slot, converter)
  }

  get(): unknown {
    const storedValue = this.readStoredValue()
    if (storedValue === undefined) return undefined
    if (this.copiesResult) {
      const result = tryCopy(this.aggregate.getResult(this.converter.toUncopiedValue(storedValue)))
      if (result !== NOT_COPIED) return result
      this.copiesResult = false
    }
    return this.aggregate.getResult(this.converter.toAccumulator(storedValue))
  }

  protected createInitial(value: unknown): unknown {
    // Copied, since `createAccumulator` may return the same object for every key.
    const accumulator = this.converter.toUncopiedValue(this.converter.toStored(this.aggregate.createAccumulator()))
    return this.accumulate(value, accumulator)
  }

  protected accumulate(value: unknown, accumulator: unknown): unknown {
    return this.aggregate.add(value, accumulator)
  }
}

/** Inputs and results are not stored, so they need not be storable. */
function tryCopy(value: unknown): unknown {
  try {
    return copyGraph(value)
  } catch {
    return NOT_COPIED
  }
}
