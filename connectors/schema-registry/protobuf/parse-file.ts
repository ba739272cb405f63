import type Protobuf from 'protobufjs'
import { peers } from '../peers.ts'

export interface MessageNode {
  name: string
  nestedType: MessageNode[]
}

interface FileSummary {
  package: string
  dependency: string[]
  messageType: MessageNode[]
}

/** The parts of a compiled file's descriptor that are needed here. */
export interface FileDescriptor extends FileSummary {
  syntax: string
  enumType: object[]
}

export interface ProtoFile extends FileSummary {
  definitions: Record<string, Protobuf.AnyNestedObject>
}

/** The method that protobufjs's descriptor extension adds to its classes. */
interface Describable {
  fromDescriptor(descriptor: object, context: object): Protobuf.ReflectionObject
}

let protobufjs: typeof Protobuf | undefined

export function loadProtobufjs(): typeof Protobuf {
  return (protobufjs ??= peers.require<typeof Protobuf>('protobufjs'))
}

/** Parses `.proto` source, or a base64 file descriptor. The registry returns whichever was registered. */
export function parseFile(text: string): ProtoFile {
  if (/^[A-Za-z\d+/]+={0,2}$/.test(text)) {
    const { FileDescriptorProto } = loadDescriptors()
    return fromDescriptor(FileDescriptorProto.decode(Buffer.from(text, 'base64')) as unknown as FileDescriptor)
  }
  const parsed = loadProtobufjs().parse(text, { keepCase: true })
  const { root, package: packageName = '', imports = [], weakImports = [] } = parsed
  const messageType = listMessageNodes(packageName ? root.define(packageName) : root)
  return {
    package: packageName,
    dependency: [...imports, ...weakImports],
    messageType,
    definitions: toDefinitions(root),
  }
}

/** Converts each type separately, since protobufjs would resolve a whole file before its imports are loaded. */
export function fromDescriptor(descriptor: FileDescriptor): ProtoFile {
  const { package: packageName, dependency, syntax, messageType, enumType } = descriptor
  loadDescriptors()
  const { Enum, Root, Type } = loadProtobufjs()
  const root = new Root()
  const namespace = packageName ? root.define(packageName) : root
  const context = { edition: syntax === 'editions' ? '2023' : syntax || 'proto2', keepCase: true }
  for (const each of messageType) namespace.add((Type as unknown as Describable).fromDescriptor(each, context))
  for (const each of enumType) namespace.add((Enum as unknown as Describable).fromDescriptor(each, context))
  return { package: packageName, dependency, messageType, definitions: toDefinitions(root) }
}

function toDefinitions(root: Protobuf.Root): ProtoFile['definitions'] {
  return root.toJSON().nested ?? {}
}

function listMessageNodes(namespace: Protobuf.NamespaceBase): MessageNode[] {
  const types = namespace.nestedArray.filter((nested) => nested instanceof loadProtobufjs().Type)
  return types.map((type) => ({ name: type.name, nestedType: listMessageNodes(type) }))
}

function loadDescriptors(): { FileDescriptorProto: Protobuf.Type } {
  return peers.require('protobufjs/ext/descriptor.js')
}
