import { inspect } from 'node:util'
import type { Key } from '../../core/spi/state.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { decodeMapKey, encodeAsString, encodeMapKey } from '../../state/cells/map-keys.ts'

/** Returns the key under which state holds a row. A struct or a boolean becomes a string, as it does in map state. */
export function encodeRowKey(key: unknown): Key {
  if (typeof key === 'boolean') return encodeAsString(key)
  if (key === null || key === undefined || Number.isNaN(key)) throw createKeyError(key, '')
  try {
    return encodeMapKey(key) as Key
  } catch (error) {
    throw createKeyError(key, ` (${getErrorMessage(error)})`)
  }
}

export const decodeRowKey: (key: Key) => unknown = decodeMapKey

/** Formats a decoded key for a message. */
export function formatKey(key: unknown): string {
  return inspect(key, { depth: 1, maxStringLength: 40, maxArrayLength: 5, breakLength: Infinity })
}

function createKeyError(key: unknown, detail: string): MillraceError {
  return new MillraceError(
    'BAD_KEY',
    `A table's key must be a string, a number, a bigint, a boolean, or a plain object or array of these, not ${formatKey(key)}${detail}`,
  )
}
