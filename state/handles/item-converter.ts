import { types } from 'node:util'
import type { KeyedStateOptions, Serializer } from '../../core/spi/state.ts'
import { toSerializedBytes } from '../cells/item-format.ts'
import { asBuffer } from '../codec/binary.ts'
import { Copier } from '../codec/index.ts'
import { wrapStateError } from '../labels.ts'
import { Ttl } from './ttl.ts'

/** Converts between a user's values and the stored values of one state, so that the two share no object. */
export class ItemConverter {
  readonly ttl: Ttl | undefined
  readonly serializer: Serializer<unknown> | undefined
  private readonly version: number
  private readonly copier = new Copier()

  constructor(
    readonly label: string,
    options: KeyedStateOptions<unknown>,
    now: () => number = Date.now,
  ) {
    this.ttl = options.ttl === undefined ? undefined : new Ttl(options.ttl, label, now)
    this.serializer = options.serializer
    this.version = options.version ?? 1
  }

  /** Returns the last access timestamp for an item written now, or 0 if the state has no TTL. */
  now(): number {
    return this.ttl?.now() ?? 0
  }

  toValue(storedValue: unknown): unknown {
    // A serializer's result is stored as a string.
    if (typeof storedValue === 'number') return storedValue
    const value = this.toUncopiedValue(storedValue)
    return typeof value !== 'object' || this.serializer ? value : this.copier.copy(value)
  }

  /** Returns the value without copying it. */
  toUncopiedValue(storedValue: unknown): unknown {
    return this.serializer ? this.deserializeValue(toSerializedBytes(storedValue)) : storedValue
  }

  toStored(value: unknown): unknown {
    // Small enough for V8 to inline.
    return typeof value === 'number' && this.serializer === undefined ? value : this.copyToStored(value)
  }

  /** Like `toValue`, but preserves shared references. */
  toAccumulator(storedValue: unknown): unknown {
    return this.serializer ? this.toUncopiedValue(storedValue) : this.copier.copyGraph(storedValue)
  }

  /** Like `toStored`, but preserves shared references. */
  toStoredAccumulator(accumulator: unknown): unknown {
    if (this.serializer) return this.toStored(accumulator)
    try {
      return this.copier.copyGraph(accumulator)
    } catch (error) {
      throw wrapStateError(this.label, 'UNSTORABLE_VALUE', error)
    }
  }

  /** The state must have a serializer, which may reuse the memory of the result. */
  serializeValue(value: unknown): Uint8Array {
    const bytes = this.serializer!.serialize(value)
    if (!types.isUint8Array(bytes)) throw new TypeError('serialize must return a Buffer or a Uint8Array')
    return bytes
  }

  /** The state must have a serializer. */
  deserializeValue(bytes: Uint8Array): unknown {
    try {
      return this.serializer!.deserialize(bytes, this.version)
    } catch (error) {
      throw wrapStateError(`${this.label} cannot be read by its serializer`, 'INCOMPATIBLE_STATE', error)
    }
  }

  private copyToStored(value: unknown): unknown {
    try {
      return this.serializer ? asBuffer(this.serializeValue(value)).toString('latin1') : this.copier.copyDetached(value)
    } catch (error) {
      throw wrapStateError(this.label, 'UNSTORABLE_VALUE', error)
    }
  }
}
