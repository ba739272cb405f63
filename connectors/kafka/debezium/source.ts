import { checkFormat } from '../../../core/formats/check-format.ts'
import type { Format } from '../../../core/spi/format.ts'
import type { TableChange } from '../../../core/spi/sink.ts'
import type { Source } from '../../../core/spi/source.ts'
import { getCapabilities } from '../../../core/util/capabilities.ts'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { checkOneOf } from '../../../core/util/options.ts'
import { WholeRecordDecoder, type KafkaRecord } from '../source/decoders.ts'
import { resolveSourceConfig, SOURCE_OPTION_NAMES, type KafkaSourceOptions } from '../source/options.ts'
import { createSource } from '../source/source.ts'
import type { KafkaSourceState } from '../source/state.ts'
import { checkValuesAreAvailable, readChangeEvent, unwrapPayload } from './change-events.ts'

/** The options of `debeziumSource`. `Row` is a row of the database table, and `Columns` its primary key. */
export interface DebeziumSourceOptions<Row, Columns, Key = Columns> extends KafkaSourceOptions<Row> {
  /** Decodes the change events. The schema of `json(schema)` applies to the row within each. */
  format: Format<Row>
  /** Decodes the key, which is an object of the primary key's columns. Default: `format`, without its JSON schema. */
  keyFormat?: Format<Columns>
  /** Returns the key to emit, such as the only column of the primary key. It must be pure. Default: the whole object. */
  key?: (columns: Columns) => Key
  /**
   * What to do with an update that has Debezium's placeholder for an unchanged large value: `'reject'` it as a bad record
   * (the default), or `'keep'` the placeholder in the row.
   */
  unavailableValues?: 'reject' | 'keep'
}

/** A format whose validation is a step of its own, so that it can apply to a part of what is decoded. */
interface SplitFormat {
  readonly format: Format<unknown>
  readonly validate: (value: unknown) => unknown
}

/**
 * Reads Debezium's change events as `{ key, value }`: the row after a snapshot read, an insert or an update, and `null`
 * after a delete or a tombstone. A truncate event, or a record with no key, is a bad record.
 *
 * @example
 * const customers = env.fromTable('customers', debeziumSource({ topic: 'shop.public.customers', format: json(Customer) }))
 */
export function debeziumSource<Row, Columns = Record<string, unknown>, Key = Columns>(
  options: DebeziumSourceOptions<Row, Columns, Key>,
): Source<TableChange<Key, Row>, KafkaSourceState> {
  const optionNames = [...SOURCE_OPTION_NAMES, 'keyFormat', 'key', 'unavailableValues']
  const config = resolveSourceConfig(options, optionNames, 'debeziumSource')
  const values = splitFormat(options.format)
  const { keyFormat = values.format } = options
  checkFormat(keyFormat, "debeziumSource's keyFormat")
  const keys = splitFormat(keyFormat)
  const toChange = createChangeReader(options, values, keys)
  return createSource(options, config, (log) => (origin, cursor) => {
    const decoder = new WholeRecordDecoder(origin, cursor, values.format, keys.format, log)
    return { skipsTombstones: false, decode: () => toChange(decoder.decode()) }
  })
}

function splitFormat(format: Format<unknown>): SplitFormat {
  return getCapabilities(format).validation ?? { format, validate: (value) => value }
}

function createChangeReader<Row, Columns, Key>(
  options: DebeziumSourceOptions<Row, Columns, Key>,
  values: SplitFormat,
  keys: SplitFormat,
): (record: KafkaRecord<unknown, unknown>) => TableChange<Key, Row> {
  const { key: selectKey = (columns) => columns as unknown as Key, unavailableValues = 'reject' } = options
  if (typeof selectKey !== 'function')
    throw new MillraceError('INVALID_OPTION', "debeziumSource's key must be a function")
  checkOneOf(unavailableValues, ['reject', 'keep'], "debeziumSource's unavailableValues")

  function readKey(columns: unknown): Key {
    if (columns === null) {
      throw new Error("it has no key. Give the table a primary key, or set the connector's message.key.columns")
    }
    try {
      const key = selectKey(keys.validate(columns) as Columns)
      if (key === null || key === undefined) throw new Error(`the option key returned ${String(key)}`)
      return key
    } catch (error) {
      throw new Error(`its key was refused: ${getErrorMessage(error)}`, { cause: error })
    }
  }

  return (record) => {
    // A truncate event has no key either, so the value is read first.
    const { row, isUpdate } = readChangeEvent(unwrapPayload(record.value))
    const key = readKey(unwrapPayload(record.key))
    const value = row === null ? null : (values.validate(row) as Row)
    if (isUpdate && unavailableValues === 'reject') checkValuesAreAvailable(value)
    return { key, value }
  }
}
