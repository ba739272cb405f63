import type { Format, FormatContext } from '../spi/format.ts'
import type { Logger } from '../spi/logger.ts'
import type { ByteWriter } from '../util/bytes.ts'
import { getCapabilities } from '../util/capabilities.ts'

/**
 * Returns a function that appends a value in `format` to `out`, for a destination that has no record headers. `topic`
 * is what the format sees as the topic's name, from which a schema registry derives the subject.
 */
export function createValueEncoder<T>(
  format: Format<T>,
  topic: string,
  log: Logger,
): (value: T, out: ByteWriter) => void {
  const context: FormatContext = { topic, part: 'value', headers: () => ({}), log }
  const encode = getCapabilities(format).encodeToSharedBuffer ?? ((value: T) => format.encode(value, context))
  return (value, out) => {
    const encoded = encode(value)
    if (typeof encoded !== 'string') return out.raw(encoded)
    out.reserve(Buffer.byteLength(encoded))
    out.length += out.buffer.write(encoded, out.length)
  }
}
