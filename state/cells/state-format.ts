import type { StateDescriptor, StateKind } from '../../core/spi/state.ts'
import type { StateSchema } from '../snapshot.ts'
import { DROP, type StateFormat } from './cell-format.ts'
import { getItemTimestamp, getStoredValue, type Item, ItemFormat } from './item-format.ts'
import { ListFormat } from './list-cell.ts'
import { MapFormat } from './map-format.ts'
import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'

/** The memory of a deserialized value beyond what its bytes suggest, such as that of a typed array and its buffer. */
const MUTABLE_VALUE_BYTES = 400

/** The format of value, reducing and aggregating state, whose cell is a single item. */
class SingleFormat implements StateFormat<Item> {
  constructor(readonly item: ItemFormat) {}

  get overhead(): number {
    return this.item.mutableSerializer ? MUTABLE_VALUE_BYTES : 0
  }

  count(): number {
    return 1
  }

  track(): void {}

  untrack(): void {}

  isTracked(): boolean {
    return false
  }

  write(cell: Item, encoder: ValueEncoder): void {
    this.item.write(getStoredValue(cell), getItemTimestamp(cell), encoder)
  }

  read(decoder: ValueDecoder): Item {
    return this.item.read(decoder)
  }

  listItems(cell: Item): Item[] {
    return [cell]
  }

  mapItems(cell: Item, convert: (item: Item) => Item): Item {
    const item = convert(cell)
    return item === DROP ? undefined : item
  }

  toPlainValue(cell: Item): unknown {
    return this.item.getContent(cell)
  }
}

const KINDS = {
  value: { Format: SingleFormat, isKeyed: true },
  reducing: { Format: SingleFormat, isKeyed: true },
  aggregating: { Format: SingleFormat, isKeyed: true },
  list: { Format: ListFormat, isKeyed: true },
  map: { Format: MapFormat, isKeyed: true },
  operatorList: { Format: ListFormat, isKeyed: false },
  unionList: { Format: ListFormat, isKeyed: false },
  broadcast: { Format: MapFormat, isKeyed: false },
} satisfies Record<StateKind, unknown>

export function isStateKind(kind: unknown): kind is StateKind {
  return typeof kind === 'string' && Object.hasOwn(KINDS, kind)
}

export function isKeyedKind(kind: StateKind): boolean {
  return KINDS[kind].isKeyed
}

export function getStateFormat(schema: StateSchema<StateKind>): StateFormat {
  return new KINDS[schema.kind].Format(new ItemFormat(schema))
}

export function getStateSchema<Kind extends StateKind>(
  name: string,
  { kind, options }: StateDescriptor<unknown, Kind>,
): StateSchema<Kind> {
  return { name, kind, version: options.version ?? 1, serialized: options.serializer !== undefined }
}
