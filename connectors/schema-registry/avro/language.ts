import { ByteReader, ByteWriter } from '../../../core/util/bytes.ts'
import type { CodecOptions, Decoder, SchemaLanguage } from '../language.ts'
import { createCollisionError, createUnknownTypeError } from '../type-field.ts'
import { AvroInput } from './input.ts'
import { parseAvro } from './parse-schema.ts'
import { ReaderCompiler } from './reader.ts'
import { writeLong } from './scalars.ts'
import { findByName, hasField, listRecords, type AvroType } from './types.ts'
import { WriterCompiler } from './writer.ts'

export function createAvroLanguage({
  longsAsBigints = false,
  typeField,
  isUnframed,
}: CodecOptions = {}): SchemaLanguage {
  const omitsLengthPrefix = (type: AvroType): boolean => type.kind === 'bytes' && !isUnframed
  const checkTypeField = (type: AvroType): AvroType => {
    const colliding = typeField !== undefined && listRecords(type).find((record) => hasField(record, typeField))
    if (colliding) throw createCollisionError(typeField, colliding.name)
    return type
  }
  return {
    type: 'AVRO',
    owner: 'avro',
    typeField,
    createDecoder(writerSchema, readerSchema, listener) {
      const writer = parseAvro(writerSchema)
      // A reader schema determines the type, or tags it with `$type`.
      if (writer.kind === 'record' && !readerSchema && typeField === undefined) listener?.onUnnamedType(writer.name)
      const compiler = new ReaderCompiler(longsAsBigints)
      const read = compiler.compileRoot(
        writer,
        checkTypeField(readerSchema ? parseAvro(readerSchema) : writer),
        typeField,
      )
      const input = new AvroInput()
      // Bytes after the value are ignored, as in Java.
      const decode: Decoder = (bytes, start, end) => read(input.open(bytes, start, end))
      decode.isOwned = !compiler.hasRecursiveType
      return omitsLengthPrefix(writer) ? addLengthPrefix(decode) : decode
    },
    createEncoder(schema, typeName) {
      const type = checkTypeField(parseAvro(schema))
      const records = listRecords(type)
      const record = typeName === undefined ? undefined : findByName(records, typeName)
      if (typeName !== undefined && !record) {
        throw createUnknownTypeError(
          typeField!,
          typeName,
          records.map(({ name }) => name),
        )
      }
      const write = new WriterCompiler().compileRoot(record ?? type)
      const branchIndex = record && type.kind === 'union' ? type.branches.indexOf(record) : undefined
      const out = new ByteWriter()
      return {
        recordName: 'name' in type ? type.name : undefined,
        encode(value) {
          out.length = 0
          if (branchIndex !== undefined) writeLong(out, branchIndex)
          write(out, value)
          return omitsLengthPrefix(type) ? stripLengthPrefix(out.view()) : out.view()
        },
      }
    },
  }
}

// If the top-level schema is `bytes`, Confluent's serdes omit Avro's length prefix.

function addLengthPrefix(decode: Decoder): Decoder {
  const framed = new ByteWriter()
  return (bytes, start, end) => {
    framed.length = 0
    framed.varint(2 * (end - start))
    framed.raw(bytes.subarray(start, end))
    return decode(framed.buffer, 0, framed.length)
  }
}

function stripLengthPrefix(encoded: Buffer): Buffer {
  const reader = new ByteReader(encoded)
  reader.varint()
  return encoded.subarray(reader.position)
}
