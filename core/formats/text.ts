import type { Format } from '../spi/format.ts'
import { declareCapabilities } from '../util/capabilities.ts'
import { describeType, createUnwritableError } from './unwritable.ts'
import { decodeUtf8, skipByteOrderMark } from './utf8.ts'

/**
 * A format for UTF-8 strings. Invalid UTF-8 is a bad record. A leading byte order mark is removed from a value, but
 * kept in a key, whose bytes determine its identity and partition.
 *
 * @example
 * kafkaSource({ topic: 'log-lines', format: text() })
 */
export function text(): Format<string> {
  const format: Format<string> = {
    decode: (bytes, start, end, context) =>
      decodeUtf8(bytes, context?.part === 'key' ? start : skipByteOrderMark(bytes, start, end), end),
    encode(value) {
      if (typeof value !== 'string')
        throw createUnwritableError(`text() writes strings, not ${describeType(value)}. Use json()`)
      if (!value.isWellFormed())
        throw createUnwritableError('UTF-8 cannot encode a lone surrogate. Call toWellFormed()')
      return value
    },
  }
  return declareCapabilities(format, { contentType: 'text/plain; charset=utf-8' })
}
