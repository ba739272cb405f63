import { ByteWriter, type ByteReader } from '../../../core/util/bytes.ts'
import { retainLayout } from '../../../core/util/retain-layout.ts'

// The two encodings of Kafka's protocol: the "flexible" one (KIP-482), and the older one with fixed-size lengths.

const MAX_COPIED_BYTES = 16 * 1024

/** Builds a request. Buffers larger than `MAX_COPIED_BYTES` are referenced instead of copied. */
export class RequestWriter extends ByteWriter {
  private readonly externalBuffers: { position: number; bytes: Buffer }[] = []

  appendBuffer(bytes: Buffer): void {
    if (bytes.length <= MAX_COPIED_BYTES) this.raw(bytes)
    else this.externalBuffers.push({ position: this.length, bytes })
  }

  toBuffers(): Buffer[] {
    const parts: Buffer[] = []
    let from = 0
    for (const { position, bytes } of this.externalBuffers) {
      parts.push(this.buffer.subarray(from, position), bytes)
      from = position
    }
    return [...parts, this.buffer.subarray(from, this.length)]
  }
}

// Optimized code that writes with any `ByteWriter` depends on the layout of this subclass.
retainLayout(new RequestWriter(0))

/** The version of one message, which determines its fields and their encoding. */
export interface Encoding {
  readonly version: number
  readonly isFlexible: boolean
}

export interface Field<T> {
  write(writer: RequestWriter, value: T, encoding: Encoding): void
  read(reader: ByteReader, encoding: Encoding): T
}

export type ValueOf<F> = F extends Field<infer T> ? T : never
type Fields = Record<string, Field<unknown>>
type Struct<Members extends Fields> = { [Name in keyof Members]: ValueOf<Members[Name]> }

/** One request, in all the versions that Millrace can send. */
export interface Api<Request, Response> {
  readonly name: string
  readonly key: number
  /** The highest version. */
  readonly version: number
  /** Default: `version`. */
  readonly minVersion?: number
  /** The first version with the flexible encoding. Default: every version that Millrace sends has it. */
  readonly flexibleVersion?: number
  readonly request: Field<Request>
  readonly response: Field<Response>
}

export function getEncoding({ flexibleVersion = 0 }: Api<unknown, unknown>, version: number): Encoding {
  return { version, isFlexible: version >= flexibleVersion }
}

export type RequestOf<A extends { request: unknown }> = ValueOf<A['request']>
export type ResponseOf<A extends { response: unknown }> = ValueOf<A['response']>

function createFixedField<T>(
  size: number,
  writeValue: (buffer: Buffer, value: T, position: number) => unknown,
  readValue: (buffer: Buffer, position: number) => T,
): Field<T> {
  return {
    write(writer, value) {
      writer.reserve(size)
      writeValue(writer.buffer, value, writer.length)
      writer.length += size
    },
    read: (reader) => readValue(reader.buffer, reader.skip(size)),
  }
}

function createIntegerField(size: number): Field<number> {
  return createFixedField(
    size,
    (buffer, value, position) => buffer.writeIntBE(value, position, size),
    (buffer, position) => buffer.readIntBE(position, size),
  )
}

/** Exact up to 2^53, which offsets, timestamps and producer ids stay below. */
export function readInt64(buffer: Buffer, position: number): number {
  return buffer.readInt32BE(position) * 2 ** 32 + buffer.readUInt32BE(position + 4)
}

export function writeInt64(buffer: Buffer, value: number, position: number): void {
  buffer.writeInt32BE(Math.floor(value / 2 ** 32), position)
  buffer.writeUInt32BE(value >>> 0, position + 4)
}

export const int8 = createIntegerField(1)
export const int16 = createIntegerField(2)
export const int32 = createIntegerField(4)
export const int64 = createFixedField(8, writeInt64, readInt64)

export const boolean: Field<boolean> = {
  write: (writer, value) => writer.byte(Number(value)),
  read: (reader) => reader.byte() !== 0,
}

/** Kafka's value for a topic that has no id. */
export const ZERO_UUID = 'AAAAAAAAAAAAAAAAAAAAAA'

/** In base64url, as Kafka's own tools print it. */
export const uuid = createFixedField<string>(
  16,
  (buffer, value, position) => buffer.write(value, position, 16, 'base64url'),
  (buffer, position) => buffer.toString('base64url', position, position + 16),
)

/** A field that starts with a length, in which -1 stands for null. */
interface SizedField<T> extends Field<T> {
  readonly length: Field<number>
}

function createLengthField(fixedField: Field<number>): Field<number> {
  return {
    write: (writer, length, encoding) =>
      encoding.isFlexible ? writer.varint(length + 1) : fixedField.write(writer, length, encoding),
    read: (reader, encoding) => (encoding.isFlexible ? reader.varint() - 1 : fixedField.read(reader, encoding)),
  }
}

const stringLength = createLengthField(int16)
const sequenceLength = createLengthField(int32)

function createBytesField(length: Field<number>): SizedField<Buffer> {
  return {
    length,
    write(writer, value, encoding) {
      length.write(writer, value.length, encoding)
      writer.appendBuffer(value)
    },
    read(reader, encoding) {
      const start = reader.skip(Math.max(length.read(reader, encoding), 0))
      return reader.buffer.subarray(start, reader.position)
    },
  }
}

/** Null reads as empty. What is read shares the response's memory. */
export const bytes = createBytesField(sequenceLength)
const stringBytes = createBytesField(stringLength)

/** Null reads as empty. */
export const string: SizedField<string> = {
  length: stringLength,
  write: (writer, value, encoding) => stringBytes.write(writer, Buffer.from(value), encoding),
  read: (reader, encoding) => stringBytes.read(reader, encoding).toString(),
}

/** Null reads as empty. */
export function array<T>(element: Field<T>): SizedField<T[]> {
  return {
    length: sequenceLength,
    write(writer, values, encoding) {
      sequenceLength.write(writer, values.length, encoding)
      for (const value of values) element.write(writer, value, encoding)
    },
    read(reader, encoding) {
      const values: T[] = []
      for (let remaining = sequenceLength.read(reader, encoding); remaining > 0; remaining--)
        values.push(element.read(reader, encoding))
      return values
    },
  }
}

export function nullable<T>(field: SizedField<T>): Field<T | null> {
  return {
    write: (writer, value, encoding) =>
      value === null ? field.length.write(writer, -1, encoding) : field.write(writer, value, encoding),
    read(reader, encoding) {
      const start = reader.position
      if (field.length.read(reader, encoding) < 0) return null
      reader.position = start
      return field.read(reader, encoding)
    },
  }
}

/** A field that exists only in the versions from `from` to `to`. In others it is not written, and reads as `absent`. */
export function versioned<T>(
  { from = 0, to = Infinity }: { from?: number; to?: number },
  field: Field<T>,
  absent: NoInfer<T>,
): Field<T> {
  const isPresent = ({ version }: Encoding): boolean => version >= from && version <= to
  return {
    write(writer, value, encoding) {
      if (isPresent(encoding)) field.write(writer, value, encoding)
    },
    read: (reader, encoding) => (isPresent(encoding) ? field.read(reader, encoding) : absent),
  }
}

export function struct<Members extends Fields>(members: Members): Field<Struct<Members>> {
  const entries = Object.entries(members)
  return {
    write(writer, value, encoding) {
      for (const [name, field] of entries) field.write(writer, value[name], encoding)
      if (encoding.isFlexible) writer.byte(0)
    },
    read(reader, encoding) {
      const value: Record<string, unknown> = {}
      for (const [name, field] of entries) value[name] = field.read(reader, encoding)
      if (encoding.isFlexible) skipTaggedFields(reader)
      return value as Struct<Members>
    },
  }
}

export function structs<Members extends Fields>(members: Members): SizedField<Struct<Members>[]> {
  return array(struct(members))
}

export function skipTaggedFields(reader: ByteReader): void {
  for (let remaining = reader.varint(); remaining > 0; remaining--) {
    reader.varint()
    reader.skip(reader.varint())
  }
}
