import { ByteWriter } from '../../core/util/bytes.ts'
import { getItemTimestamp, getStoredValue, type Item, type ItemFormat } from '../cells/item-format.ts'
import { MapCell, type MapChanges, NOT_FOUND } from '../cells/map-cell.ts'
import type { MapKeyId } from '../cells/map-keys.ts'
import { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import { hashKey } from '../key-groups.ts'
import type { TemporaryFile } from './temporary-file.ts'

/** A bucket is the offset and the length of a record. An empty one has the length 0. */
const BUCKET_BYTES = 8
const INITIAL_LOAD_FACTOR = 0.4
const MAX_LOAD_FACTOR = 0.8

/** A key with its item, or with none if it was removed. */
interface MapRecord {
  readonly id: MapKeyId
  readonly entry: { readonly item: Item } | undefined
}

/**
 * A map in a file: an open-addressing hash table, which points to each key's newest record, followed by a log of
 * records. A record is a key, a byte that says whether an item follows, and the item.
 */
export class MapFile {
  private readonly bucketCount: number
  /** Records are never overwritten, so this bounds both the buckets in use and the obsolete records. */
  private recordCount: number

  constructor(
    source: MapCell,
    private readonly format: ItemFormat,
    private readonly file: TemporaryFile,
  ) {
    this.recordCount = source.size
    this.bucketCount = Math.ceil(source.size / INITIAL_LOAD_FACTOR)
    const table = new Uint32Array(2 * this.bucketCount)
    const encoder = new ValueEncoder(new ByteWriter())
    for (let slotIndex = source.next(); slotIndex !== NOT_FOUND; slotIndex = source.next(slotIndex)) {
      const id = source.getKeyId(slotIndex)
      let bucket = this.getFirstBucket(id)
      while (table[2 * bucket + 1] !== 0) bucket = (bucket + 1) % this.bucketCount
      const start = encoder.out.length
      this.writeRecord(id, source, slotIndex, encoder)
      table[2 * bucket] = start
      table[2 * bucket + 1] = encoder.out.length - start
    }
    file.write(new Uint8Array(table.buffer), 0)
    file.write(encoder.out.view(), this.logOffset)
    file.size = this.logOffset + encoder.out.length
  }

  get(id: MapKeyId): MapRecord['entry'] {
    return this.findBucket(id).record?.entry
  }

  readAll(): MapCell {
    const cell = new MapCell(this.format.hasTtl)
    const log = this.file.read(this.logOffset, this.file.size - this.logOffset)
    const decoder = new ValueDecoder(log)
    while (decoder.position < log.length) {
      const { id, entry } = this.readRecord(decoder.begin(log, decoder.position))
      if (entry) cell.put(id, getStoredValue(entry.item), getItemTimestamp(entry.item))
      else cell.remove(id)
    }
    return cell
  }

  hasCapacityFor({ removed, written }: MapChanges): boolean {
    return this.recordCount + removed.size + written.size <= this.bucketCount * MAX_LOAD_FACTOR
  }

  /** `source` has the items of the keys that were written. Requires `hasCapacityFor`. */
  apply({ removed, written }: MapChanges, source: MapCell): void {
    const encoder = new ValueEncoder(new ByteWriter())
    const append = (id: MapKeyId, slotIndex: number): void => {
      encoder.out.length = 0
      this.writeRecord(id, source, slotIndex, encoder)
      const pointer = Uint32Array.of(this.file.size - this.logOffset, encoder.out.length)
      this.file.write(encoder.out.view())
      this.file.write(new Uint8Array(pointer.buffer), this.findBucket(id).bucket * BUCKET_BYTES)
      this.recordCount++
    }
    for (const id of removed) append(id, NOT_FOUND)
    for (const id of written) append(id, source.find(id))
  }

  private get logOffset(): number {
    return this.bucketCount * BUCKET_BYTES
  }

  private getFirstBucket(id: MapKeyId): number {
    return (hashKey(typeof id === 'number' && id === (id | 0) ? id | 0 : String(id), 0) >>> 0) % this.bucketCount
  }

  /** The key's bucket, or the empty one that it would take. */
  private findBucket(id: MapKeyId): { bucket: number; record?: MapRecord } {
    for (let bucket = this.getFirstBucket(id); ; bucket = (bucket + 1) % this.bucketCount) {
      const [offset, length] = new Uint32Array(
        new Uint8Array(this.file.read(bucket * BUCKET_BYTES, BUCKET_BYTES)).buffer,
      )
      if (length === 0) return { bucket }
      const record = this.readRecord(new ValueDecoder(this.file.read(this.logOffset + offset!, length!)))
      // As in a Map, NaN equals NaN and -0 equals 0.
      if (record.id === id || Object.is(record.id, id)) return { bucket, record }
    }
  }

  private writeRecord(id: MapKeyId, source: MapCell, slotIndex: number, encoder: ValueEncoder): void {
    encoder.begin()
    encoder.write(id)
    encoder.out.byte(slotIndex === NOT_FOUND ? 0 : 1)
    if (slotIndex !== NOT_FOUND) source.writeItem(slotIndex, this.format, encoder)
  }

  private readRecord(decoder: ValueDecoder): MapRecord {
    const id = decoder.read() as MapKeyId
    return { id, entry: decoder.byte() === 0 ? undefined : { item: this.format.read(decoder) } }
  }
}
