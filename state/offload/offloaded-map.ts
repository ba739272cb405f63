import { getItemTimestamp, getStoredValue, type ItemFormat } from '../cells/item-format.ts'
import { createMapChanges, MapCell, type MapChanges, NOT_FOUND } from '../cells/map-cell.ts'
import type { MapKeyId } from '../cells/map-keys.ts'
import { MapFile } from './map-file.ts'
import type { OffloadedCell } from './offloaded-cell.ts'
import type { TemporaryFile } from './temporary-file.ts'

/** An operation on one key loads that entry alone; iteration loads all. */
export class OffloadedMap extends MapCell implements OffloadedCell {
  private mapFile: MapFile
  private isLoaded = false
  /** The changes that are not in the file. Undefined if there are so many that the file will be rewritten. */
  private unwritten: MapChanges | undefined = createMapChanges()

  constructor(
    source: MapCell,
    private readonly format: ItemFormat,
    private readonly file: TemporaryFile,
    private readonly onLoad: () => void,
  ) {
    super(source.hasTtl)
    this.mapFile = new MapFile(source, format, file)
    this.size = source.size
    this.changes = createMapChanges()
  }

  get residentFraction(): number {
    return this.isLoaded ? 1 : (this.slots.length / this.width + this.unwritten!.removed.size) / Math.max(this.size, 1)
  }

  get fileBytes(): number {
    return this.file.size
  }

  override find(id: MapKeyId): number {
    const slotIndex = super.find(id)
    if (slotIndex !== NOT_FOUND || this.isLoaded || this.unwritten!.removed.has(id)) return slotIndex
    const entry = this.mapFile.get(id)
    if (entry === undefined) return NOT_FOUND
    this.appendSlots(id, getStoredValue(entry.item), getItemTimestamp(entry.item))
    this.onLoad()
    return super.find(id)
  }

  override next(slotIndex?: number): number {
    if (!this.isLoaded) this.load()
    return super.next(slotIndex)
  }

  override add(id: MapKeyId, storedValue: unknown, lastAccessTimestamp: number): void {
    super.add(id, storedValue, lastAccessTimestamp)
    this.unwritten?.written.add(this.getKeyId(super.find(id)))
  }

  override replace(slotIndex: number, storedValue: unknown, lastAccessTimestamp: number): void {
    super.replace(slotIndex, storedValue, lastAccessTimestamp)
    this.unwritten?.written.add(this.getKeyId(slotIndex))
  }

  override removeReversibly(id: MapKeyId): () => void {
    if (!this.isLoaded) this.load()
    return super.removeReversibly(id)
  }

  override remove(id: MapKeyId, mayCompact = true): boolean {
    if (!super.remove(id, mayCompact)) return false
    const { unwritten } = this
    unwritten?.written.delete(id)
    unwritten?.removed.add(id)
    // A map that stays loaded must not collect removed keys without bound.
    if (this.isLoaded && unwritten && unwritten.removed.size > this.size) this.unwritten = undefined
    return true
  }

  unload(): void {
    if (this.unwritten && this.mapFile.hasCapacityFor(this.unwritten)) this.mapFile.apply(this.unwritten, this)
    else {
      if (!this.isLoaded) this.load()
      this.mapFile = new MapFile(this, this.format, this.file)
    }
    this.adoptSlots(new MapCell(this.hasTtl))
    this.isLoaded = false
    this.unwritten = createMapChanges()
  }

  close(): void {
    this.file.close()
  }

  protected override forgetChanges(): void {
    super.forgetChanges()
    this.unwritten = undefined
  }

  private load(): void {
    const loaded = this.mapFile.readAll()
    const { removed, written } = this.unwritten!
    for (const id of removed) loaded.remove(id)
    for (const id of written) {
      const slotIndex = super.find(id)
      loaded.put(id, this.getValue(slotIndex), this.getTimestamp(slotIndex))
    }
    this.adoptSlots(loaded)
    this.isLoaded = true
    this.onLoad()
  }
}
