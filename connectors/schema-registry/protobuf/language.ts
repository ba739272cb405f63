import type { Type } from 'protobufjs'
import { ByteReader, ByteWriter } from '../../../core/util/bytes.ts'
import { getErrorMessage } from '../../../core/util/errors.ts'
import type { CodecListener, CodecOptions, SchemaLanguage } from '../language.ts'
import { createCollisionError, createUnknownTypeError } from '../type-field.ts'
import { fromPlain } from './from-plain.ts'
import { loadProtobufjs } from './parse-file.ts'
import { parseProto, type DeclaredMessage } from './proto-file.ts'
import { toPlain } from './to-plain.ts'

export function createProtobufLanguage(options: CodecOptions & { messageName?: string } = {}): SchemaLanguage {
  const { messageName, typeField, isUnframed, longsAsBigints = false } = options

  function compileReader(
    writerMessage: DeclaredMessage,
    target: DeclaredMessage | undefined,
    listener?: CodecListener,
  ): (bytes: Buffer) => unknown {
    const plainOptions = { longsAsBigints, writerRoot: writerMessage.type.root }
    let isReported = false
    return (bytes) => {
      if (!target) throw new Error(`it is a ${writerMessage.name}, which the job does not read`)
      const plain = toPlain(target.type, decode(target.type, bytes), plainOptions)
      if (typeField === undefined) {
        if (!isReported) listener?.onUnnamedType(writerMessage.name)
        isReported = true
        return plain
      }
      // Checked lazily, since most messages of a schema never occur as a top-level record.
      if (Object.hasOwn(target.type.fields, typeField)) throw createCollisionError(typeField, target.name)
      plain[typeField] = writerMessage.name
      return plain
    }
  }

  return {
    type: 'PROTOBUF',
    owner: 'protobuf',
    typeField,
    createDecoder(writerSchema, readerSchema, listener) {
      const declared = parseProto(writerSchema)
      if (isUnframed) {
        const message = chooseMessage(declared, messageName)
        const read = compileReader(message, message)
        return (bytes, start, end) => read(bytes.subarray(start, end))
      }
      const readable = (readerSchema ? parseProto(readerSchema) : declared).filter(
        ({ name }) => name === (messageName ?? name),
      )
      const targets = new Map(readable.map((message) => [message.name, message]))
      const readers = new Map(
        declared.map((each) => [each.path.join(), compileReader(each, targets.get(each.name), listener)]),
      )
      return (bytes, start, end, idSuffix) => {
        const record = bytes.subarray(start, end)
        const input = new ByteReader(idSuffix ?? record)
        const read = readers.get(readMessageIndexes(input).join())
        if (!read) throw new Error('its message indexes refer to a message that is not in its schema')
        return read(idSuffix ? record : record.subarray(input.position))
      }
    },
    createEncoder(schema, typeName) {
      const declared = parseProto(schema)
      const defaultMessage = chooseMessage(declared, messageName)
      const writable = isUnframed || messageName !== undefined ? [defaultMessage] : declared
      const message = typeName === undefined ? defaultMessage : writable.find(({ name }) => name === typeName)
      if (!message)
        throw createUnknownTypeError(
          typeField!,
          typeName!,
          writable.map(({ name }) => name),
        )
      const { name, path, type } = message
      if (typeName !== undefined && Object.hasOwn(type.fields, typeField!)) throw createCollisionError(typeField!, name)
      return {
        recordName: name,
        idSuffix: encodeMessageIndexes(path),
        encode: (value) => type.encode(fromPlain(type, value)).finish(),
      }
    },
  }
}

function decode(type: Type, bytes: Buffer): object {
  const reader = loadProtobufjs().Reader.create(bytes)
  reader.discardUnknown = false
  try {
    return type.decode(reader)
  } catch (error) {
    throw new Error(`not valid Protobuf for its schema: ${getErrorMessage(error)}`, { cause: error })
  }
}

function chooseMessage(declared: DeclaredMessage[], messageName: string | undefined): DeclaredMessage {
  const message = declared.find(({ name }) => name === (messageName ?? name))
  if (message) return message
  throw new Error(
    `it has no message ${messageName ?? 'at all'}. It declares: ${declared.map(({ name }) => name).join(', ')}`,
  )
}

/**
 * Reads the message indexes: a count and then the indexes, as zigzag varints. A count of zero means the first message.
 */
function readMessageIndexes(input: ByteReader): number[] {
  const path = []
  for (let count = input.varint() / 2; count > 0; count--) path.push(input.varint() / 2)
  return path.length === 0 ? [0] : path
}

function encodeMessageIndexes(path: number[]): Uint8Array {
  const out = new ByteWriter()
  for (const value of path.join() === '0' ? [0] : [path.length, ...path]) out.varint(value * 2)
  return out.view()
}
