import { mapState, valueState } from '../../core/api/state-descriptors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { RawMap } from '../../state/handles/raw-handles.ts'
import type { EncodedValue } from '../../state/keyed/encoded-value.ts'
import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { DependantBuckets, dependantBucketStates } from './dependant-buckets.ts'
import { createEntry, findEntry, NOT_FOUND, toEntryText, unpackKeys } from './packed-keys.ts'

/** No entry is added to a packed list of this many characters. */
const MAX_PACKED_LENGTH = 1024

export const dependantStates = { packedDependants: valueState(), dependants: mapState(), ...dependantBucketStates }

/**
 * The keys of the left rows that refer to the current key. Most keys have a few, which are one packed list. Further ones
 * are in `buckets`, and those that cannot be packed in `unpacked`. Restored state may have any key in `unpacked`.
 */
export class Dependants {
  readonly buckets: DependantBuckets
  readonly unpacked: RawMap<Key, true>
  private readonly packed: EncodedValue<string>

  constructor(keyedState: KeyedState) {
    this.packed = keyedState.createEncodedValue('packedDependants')
    this.buckets = new DependantBuckets(keyedState)
    this.unpacked = keyedState.createRawMap('dependants')
  }

  /** Writes no state if `rowKey` is a dependant already. */
  add(rowKey: Key): void {
    if (this.unpacked.get(rowKey)) return
    const text = toEntryText(rowKey)
    if (text === undefined) return this.unpacked.put(rowKey, true)
    const packed = this.packed.getText()
    const { length } = packed
    if (findEntry(packed, rowKey, text) !== NOT_FOUND) return
    if (length >= MAX_PACKED_LENGTH || this.buckets.count > 0) this.buckets.add(rowKey, text)
    else this.packed.spliceText(length, length, createEntry(rowKey, text))
  }

  remove(rowKey: Key): void {
    const text = toEntryText(rowKey)
    if (text === undefined) return this.unpacked.remove(rowKey)
    const start = findEntry(this.packed.getText(), rowKey, text)
    if (start !== NOT_FOUND) this.packed.spliceText(start, start + 1 + text.length, '')
    else if (!this.buckets.remove(rowKey, text)) this.unpacked.remove(rowKey)
  }

  /** Returns the dependants that are in neither `buckets` nor `unpacked`. */
  listPacked(): Key[] {
    return unpackKeys(this.packed.value() ?? '')
  }
}
