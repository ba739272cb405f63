import { copyBytes } from '../util/bytes.ts'
import { isUint8Array } from 'node:util/types'
import type { Format } from '../spi/format.ts'
import { describeType, createUnwritableError } from './unwritable.ts'

/**
 * A format that passes raw bytes through. `decode` returns a copy, and `encode` accepts a `Buffer` or `Uint8Array`.
 *
 * @example
 * kafkaSource({ topic: 'images', format: bytes() })
 */
export function bytes(): Format<Uint8Array> {
  return {
    decode: (source, start, end) => copyBytes(source.subarray(start, end)),
    encode(value) {
      if (isUint8Array(value)) return value
      throw createUnwritableError(
        `bytes() writes a Buffer or Uint8Array, not ${describeType(value)}. Use text() or json()`,
      )
    },
  }
}
