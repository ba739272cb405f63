import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import type { Key, StateDescriptor, StateKind } from '../../core/spi/state.ts'
import { getStoredValue, type Item, TimestampedItem } from '../cells/item-format.ts'
import { getStateFormat, getStateSchema } from '../cells/state-format.ts'
import { ItemConverter } from '../handles/item-converter.ts'
import { describeKey, describeState } from '../labels.ts'
import type { StateSchema } from '../snapshot.ts'

/** Returns the migrated cell, or undefined if it is empty. `key` is used in error messages. */
export type MigrateCell = (cell: unknown, key?: Key) => unknown

/** Returns undefined if the state's encoding is unchanged. */
export function createMigration(
  operatorId: string,
  saved: StateSchema<StateKind>,
  descriptor: StateDescriptor,
  now: number,
): MigrateCell | undefined {
  const { version, serialized } = getStateSchema(saved.name, descriptor)
  const { serializer, migrate, ttl } = descriptor.options
  const format = getStateFormat(saved)
  const keepsEncoding = version === saved.version && serialized === saved.serialized
  if (keepsEncoding && format.item.hasTtl === (ttl !== undefined)) return undefined
  const label = describeState(operatorId, saved.name)
  const converter = new ItemConverter(label, descriptor.options)

  function migrateValue(item: Item): unknown {
    const content = format.item.getContent(item)
    const old = saved.serialized && serializer ? serializer.deserialize(content as Buffer, saved.version) : content
    if (version === saved.version) return old
    const value = migrate!(old, saved.version)
    if (value === undefined && old !== undefined) throw new TypeError('migrate returned nothing')
    return value
  }

  function toStoredValue(value: unknown): unknown {
    return format.item.preservesReferences ? converter.toStoredAccumulator(value) : converter.toStored(value)
  }

  function migrateItem(item: Item): Item {
    const storedValue = keepsEncoding ? getStoredValue(item) : toStoredValue(migrateValue(item))
    return ttl === undefined
      ? storedValue
      : new TimestampedItem(storedValue, format.item.hasTtl ? (item as TimestampedItem).lastAccessTimestamp : now)
  }

  return (cell, key) => {
    try {
      return format.mapItems(cell, migrateItem)
    } catch (cause) {
      throw new MillraceError(
        'MIGRATION_FAILED',
        `${key === undefined ? label : describeKey(label, key)} could not be migrated from version ${saved.version} to ` +
          `${version}: ${getErrorMessage(cause)}. The checkpoint is unchanged: fix the job and start it again`,
        { cause },
      )
    }
  }
}
