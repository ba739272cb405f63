import { MillraceError } from '../../core/util/errors.ts'
import type { MapCell } from '../cells/map-cell.ts'
import { FrozenCopies } from '../codec/frozen-copies.ts'
import type { ItemConverter } from '../handles/item-converter.ts'
import { type MapEntries, MapHandle } from '../handles/map-handle.ts'
import type { Slot } from '../handles/slot.ts'

export class BroadcastHandle extends MapHandle {
  constructor(
    slot: Slot<MapCell>,
    converter: ItemConverter,
    private readonly isWritable: () => boolean,
  ) {
    super(slot, converter)
  }

  override put(key: unknown, value: unknown): void {
    this.checkWritable()
    super.put(key, value)
  }

  override putAll(entries: MapEntries): void {
    this.checkWritable()
    super.putAll(entries)
  }

  override remove(key: unknown): void {
    this.checkWritable()
    super.remove(key)
  }

  override clear(): void {
    this.checkWritable()
    super.clear()
  }

  protected throwReadOnly(): never {
    throw new MillraceError(
      'INVALID_JOB',
      `${this.converter.label} is read-only here. Change it in processBroadcastElement, so that all subtasks hold the same`,
    )
  }

  private checkWritable(): void {
    if (!this.isWritable()) this.throwReadOnly()
  }
}

/**
 * Broadcast state is read for every record, so this returns one cached, frozen copy of each value instead of a new copy
 * per read.
 */
export class ReadonlyBroadcastHandle extends BroadcastHandle {
  private readonly frozen = new FrozenCopies(
    () => this.throwReadOnly(),
    (storedValue) => super.toValue(storedValue),
  )

  constructor(slot: Slot<MapCell>, converter: ItemConverter) {
    super(slot, converter, () => false)
  }

  protected override toValue(storedValue: unknown): unknown {
    return typeof storedValue === 'number' ? storedValue : this.frozen.get(storedValue)
  }
}
