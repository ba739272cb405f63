import type { Format, Headers } from '../../../core/spi/format.ts'
import { FormatNotReady } from '../../../core/util/errors.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import { createSinkFormatWaiter } from '../../../core/util/format-waiter.ts'
import { createConnectorContext } from '../../io/test-support/harness.ts'
import type { SchemaLanguage } from '../language.ts'
import { SchemaValidationError } from '../validation.ts'

const createSchema = (source: object | string, imports: Record<string, string> = {}) => ({
  text: typeof source === 'string' ? source : JSON.stringify(source),
  imports: new Map(Object.entries(imports)),
})

/**
 * Creates the codecs of `language` for one schema, without a registry. Records are decoded from the middle of a buffer.
 */
export function createCodecs(
  language: SchemaLanguage,
  writerSchema: object | string,
  { readerSchema, imports }: { readerSchema?: object | string; imports?: Record<string, string> } = {},
) {
  const encoder = language.createEncoder(createSchema(writerSchema, imports))
  const decoder = language.createDecoder(
    createSchema(writerSchema, imports),
    readerSchema ? createSchema(readerSchema, imports) : undefined,
  )
  const encode = (value: unknown) => Buffer.concat([encoder.idSuffix ?? Buffer.alloc(0), encoder.encode(value)])
  const decode = (bytes: Uint8Array) => decoder(Buffer.from([1, ...bytes, 0x81, 2]), 1, bytes.length + 1)
  function getEncodeError(value: unknown) {
    try {
      return encode(value)
    } catch (error) {
      if (error instanceof SchemaValidationError) return error.describe()
      throw error
    }
  }
  return { encode, decode, getEncodeError, roundTrip: (value: unknown) => decode(encode(value)) }
}

async function retryUntilReady<T>(attempt: () => T): Promise<T> {
  const wait = createSinkFormatWaiter(createConnectorContext({}).context)
  for (;;) {
    try {
      return attempt()
    } catch (error) {
      if (!(error instanceof FormatNotReady)) throw error
      await wait(error)
    }
  }
}

/** Calls `format` as a connector does, retrying after `FormatNotReady`. */
export function bindToTopic(format: Format<unknown>, topic: string, part: 'key' | 'value' = 'value', log?: Logger) {
  const context = (headers: Headers) => ({ topic, part, headers: () => headers, log })
  return {
    decode: (bytes: Buffer, headers: Headers = {}) =>
      retryUntilReady(() => format.decode(bytes, 0, bytes.length, context(headers))),
    encode: (value: unknown, headers: Headers = {}) =>
      retryUntilReady(() => Buffer.from(format.encode(value, context(headers)))),
  }
}
