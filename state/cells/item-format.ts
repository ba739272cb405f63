import { copyBytes } from '../../core/util/bytes.ts'
import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import type { StateSchema } from '../snapshot.ts'

/**
 * The in-memory form of a value, list element, map value or accumulator: a `TimestampedItem` if the state has a TTL, or
 * else the stored value itself. A stored value is a private copy, or a serializer's bytes as a Latin-1 string, which
 * takes far less memory than a Buffer.
 */
export type Item = unknown

export class TimestampedItem {
  constructor(
    public storedValue: unknown,
    public lastAccessTimestamp: number,
  ) {}
}

export function getStoredValue(item: Item): unknown {
  return item instanceof TimestampedItem ? item.storedValue : item
}

/** Returns the item's last access timestamp, or 0 if the state has no TTL. */
export function getItemTimestamp(item: Item): number {
  return item instanceof TimestampedItem ? item.lastAccessTimestamp : 0
}

export function toSerializedBytes(storedValue: unknown): Buffer {
  return Buffer.from(storedValue as string, 'latin1')
}

/** A state's serializer, with errors that name the state. */
export interface MutableSerializer {
  serializeValue(value: unknown): Uint8Array
  deserializeValue(bytes: Uint8Array): unknown
}

/** Encodes and decodes the items of one state. It calls no user code, except for `mutableSerializer`. */
export class ItemFormat {
  readonly serialized: boolean
  readonly hasTtl: boolean
  /** Set for accumulators: they are mutated in place, so shared references within one must survive a restore. */
  preservesReferences: boolean
  /** Set for the `mutableState` of a running job, whose stored values are the user's own objects. */
  mutableSerializer: MutableSerializer | undefined = undefined

  constructor(schema: StateSchema<string> & { hasTtl?: boolean }) {
    this.serialized = schema.serialized
    this.hasTtl = schema.hasTtl ?? false
    this.preservesReferences = schema.kind === 'reducing' || schema.kind === 'aggregating'
  }

  /** Returns the value of `item`, or its bytes if the state has a serializer. */
  getContent(item: Item): unknown {
    const storedValue = getStoredValue(item)
    if (this.mutableSerializer) return copyBytes(this.mutableSerializer.serializeValue(storedValue))
    return this.serialized ? toSerializedBytes(storedValue) : storedValue
  }

  write(storedValue: unknown, lastAccessTimestamp: number, encoder: ValueEncoder): void {
    if (this.hasTtl) encoder.write(lastAccessTimestamp)
    if (!this.serialized) return this.preservesReferences ? encoder.writeGraph(storedValue) : encoder.write(storedValue)
    const { out } = encoder
    if (this.mutableSerializer) {
      const bytes = this.mutableSerializer.serializeValue(storedValue)
      out.varint(bytes.length)
      return out.raw(bytes)
    }
    const { length } = storedValue as string
    out.varint(length)
    out.reserve(length)
    out.length += out.buffer.write(storedValue as string, out.length, length, 'latin1')
  }

  read(decoder: ValueDecoder): Item {
    if (!this.hasTtl) return this.readStoredValue(decoder)
    const lastAccessTimestamp = decoder.read() as number
    return new TimestampedItem(this.readStoredValue(decoder), lastAccessTimestamp)
  }

  private readStoredValue(decoder: ValueDecoder): unknown {
    if (!this.serialized) return decoder.read()
    const start = decoder.skip(decoder.varint())
    const { buffer, position: end } = decoder
    if (!this.mutableSerializer) return buffer.toString('latin1', start, end)
    // A copy, since the result may keep the bytes and change them.
    return this.mutableSerializer.deserializeValue(Buffer.from(buffer.subarray(start, end)))
  }
}
