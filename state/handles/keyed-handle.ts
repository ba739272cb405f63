import type { StateDescriptor } from '../../core/spi/state.ts'
import type { ListCell } from '../cells/list-cell.ts'
import type { MapCell } from '../cells/map-cell.ts'
import { AggregatingHandle, ReducingHandle } from './accumulator-handles.ts'
import type { ItemConverter } from './item-converter.ts'
import { ListHandle } from './list-handle.ts'
import { MapHandle } from './map-handle.ts'
import type { Slot } from './slot.ts'
import { ValueHandle } from './value-handle.ts'

export function createKeyedHandle(descriptor: StateDescriptor, slot: Slot<unknown>, converter: ItemConverter): unknown {
  switch (descriptor.kind) {
    case 'list':
      return new ListHandle(slot as Slot<ListCell>, converter)
    case 'map':
      return new MapHandle(slot as Slot<MapCell>, converter)
    case 'reducing':
      return new ReducingHandle(slot, converter, descriptor.reduce!)
    case 'aggregating':
      return new AggregatingHandle(slot, converter, descriptor.aggregate!)
    default:
      return new ValueHandle(slot, converter)
  }
}
