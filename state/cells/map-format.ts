import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import { DROP, type StateFormat } from './cell-format.ts'
import { getItemTimestamp, getStoredValue, type Item, type ItemFormat, TimestampedItem } from './item-format.ts'
import { createMapChanges, MapCell, NOT_FOUND } from './map-cell.ts'
import { decodeMapKey, type MapKeyId } from './map-keys.ts'

/** For a smaller map, tracking each change costs more than writing the entire map. */
const MIN_TRACKED_BYTES = 2048

export class MapFormat implements StateFormat<MapCell> {
  readonly overhead = 220

  constructor(readonly item: ItemFormat) {}

  count(cell: MapCell): number {
    return cell.size
  }

  track(cell: MapCell, estimatedBytes: number): void {
    cell.changes = estimatedBytes < MIN_TRACKED_BYTES ? undefined : createMapChanges()
  }

  untrack(cell: MapCell): void {
    cell.changes = undefined
  }

  isTracked(cell: MapCell): boolean {
    return cell.changes !== undefined
  }

  write(cell: MapCell, encoder: ValueEncoder, changesOnly: boolean): void {
    const changes = changesOnly ? cell.changes : undefined
    encoder.out.varint(changes?.removed.size ?? 0)
    if (changes) for (const id of changes.removed) encoder.write(id)
    encoder.out.varint(changes?.written.size ?? cell.size)
    if (changes) for (const id of changes.written) this.writeEntry(cell, cell.find(id), encoder)
    else
      for (let slotIndex = cell.next(); slotIndex !== NOT_FOUND; slotIndex = cell.next(slotIndex))
        this.writeEntry(cell, slotIndex, encoder)
  }

  read(decoder: ValueDecoder, cell = new MapCell(this.item.hasTtl)): MapCell {
    for (let remaining = decoder.varint(); remaining > 0; remaining--) cell.remove(decoder.read() as MapKeyId)
    for (let remaining = decoder.varint(); remaining > 0; remaining--) {
      const id = decoder.read() as MapKeyId
      const item = this.item.read(decoder)
      cell.put(id, getStoredValue(item), getItemTimestamp(item))
    }
    return cell
  }

  listItems(cell: MapCell): Item[] {
    return listEntries(cell).map(([, item]) => item)
  }

  mapItems(cell: MapCell, convert: (item: Item) => Item): MapCell | undefined {
    let mapped: MapCell | undefined
    for (const [id, old] of listEntries(cell)) {
      const item = convert(old)
      if (item !== DROP)
        (mapped ??= new MapCell(item instanceof TimestampedItem)).add(id, getStoredValue(item), getItemTimestamp(item))
    }
    return mapped
  }

  toPlainValue(cell: MapCell): Map<unknown, unknown> {
    return new Map(listEntries(cell).map(([id, item]) => [decodeMapKey(id), this.item.getContent(item)]))
  }

  private writeEntry(cell: MapCell, slotIndex: number, encoder: ValueEncoder): void {
    encoder.write(cell.getKeyId(slotIndex))
    cell.writeItem(slotIndex, this.item, encoder)
  }
}

function listEntries(cell: MapCell): [MapKeyId, Item][] {
  const entries: [MapKeyId, Item][] = []
  for (let slotIndex = cell.next(); slotIndex !== NOT_FOUND; slotIndex = cell.next(slotIndex)) {
    entries.push([cell.getKeyId(slotIndex), cell.getItem(slotIndex)])
  }
  return entries
}
