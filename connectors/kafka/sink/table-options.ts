import { isUint8Array } from 'node:util/types'
import { stringifyJson } from '../../../core/formats/json/stringify.ts'
import type { TableChange } from '../../../core/spi/sink.ts'
import type { KafkaSinkOptions } from './options.ts'

/**
 * Returns the options for writing a table's changes: by default the row's value under the row's key. A deletion is
 * always a tombstone.
 */
export function withTableDefaults<T, V, K>(options: KafkaSinkOptions<T, V, K>): KafkaSinkOptions<T, V, K> {
  const { key: selectKey, value: selectValue, keyFormat } = options
  const getRowKey = (record: T): K => {
    const { key } = record as TableChange<unknown, V>
    const needsJson = typeof key === 'boolean' || (typeof key === 'object' && !isUint8Array(key))
    return (needsJson && !keyFormat ? stringifyJson(key) : key) as K
  }
  const getRowValue = (record: T): V | null => {
    const { value } = record as TableChange<unknown, V>
    return value !== null && selectValue ? selectValue(record) : value
  }
  return { ...options, key: selectKey ?? getRowKey, value: getRowValue }
}
