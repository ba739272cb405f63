import type Protobuf from 'protobufjs'
import type { Schema } from '../language.ts'
import { loadBuiltInFile } from './built-in-files.ts'
import { loadProtobufjs, parseFile, type MessageNode, type ProtoFile } from './parse-file.ts'

export interface DeclaredMessage {
  name: string
  /** The message indexes that identify it in a record: the index in the file, then in each enclosing message. */
  path: number[]
  type: Protobuf.Type
}

/** Returns the messages that a schema declares, in pre-order. */
export function parseProto({ text, imports }: Schema): DeclaredMessage[] {
  const main = parseFile(text)
  // One file may be imported under several names.
  const files = [...new Set(imports.values())].map(parseFile).concat(main)
  const root = new (loadProtobufjs().Root)()
  for (const file of [...loadBuiltInImports(files, imports), ...files]) root.addJSON(file.definitions)
  prepareTypes(root)
  root.resolveAll()
  const { package: packageName, messageType } = findDeclaringFile(main, imports)
  return listMessages(root, packageName, messageType, [])
}

function loadBuiltInImports(files: ProtoFile[], imports: Schema['imports']): ProtoFile[] {
  const builtInFiles = []
  // The loop also visits the names that it adds.
  const names = new Set(files.flatMap(({ dependency }) => dependency))
  for (const name of names) {
    const file = imports.has(name) ? undefined : loadBuiltInFile(name)
    if (!file) continue
    builtInFiles.push(file)
    for (const dependency of file.dependency) names.add(dependency)
  }
  return builtInFiles
}

/** For a schema that only imports one file, Confluent's message indexes refer to that file. */
function findDeclaringFile(main: ProtoFile, imports: Schema['imports']): ProtoFile {
  if (main.messageType.length > 0 || main.dependency.length !== 1) return main
  const name = main.dependency[0]!
  return imports.has(name) ? parseFile(imports.get(name)!) : (loadBuiltInFile(name) ?? main)
}

function prepareTypes(namespace: Protobuf.NamespaceBase): void {
  const { Enum, Field, Namespace, Service, Type } = loadProtobufjs()
  if (namespace instanceof Type) {
    expandMapFields(namespace)
    // Otherwise proto2 would silently replace invalid UTF-8.
    setFeature(namespace, 'utf8_validation', 'VERIFY')
    // Java and C++ write an entry's key and value even if they are the defaults.
    if (namespace.options?.map_entry) setFeature(namespace, 'field_presence', 'EXPLICIT')
  }
  for (const nested of namespace.nestedArray.slice()) {
    const isCustomOption = nested instanceof Field && /^\.?google\.protobuf\.\w+Options$/.test(nested.extend ?? '')
    // Records never contain these, and they may use types that are not loaded.
    if (isCustomOption || nested instanceof Service) namespace.remove(nested)
    // A closed proto2 enum would treat an undeclared number as an unknown field.
    else if (nested instanceof Enum) setFeature(nested, 'enum_type', 'OPEN')
    else if (nested instanceof Namespace) prepareTypes(nested)
  }
}

function setFeature(object: Protobuf.ReflectionObject, name: string, value: string): void {
  object.options = { ...object.options, features: { ...object.options?.features, [name]: value } }
}

/**
 * Rewrites each `map<K, V>` as its wire representation, a repeated entry message, which some schemas declare directly.
 */
function expandMapFields(type: Protobuf.Type): void {
  const { Field, MapField, Type } = loadProtobufjs()
  for (const field of (type.fieldsArray as Protobuf.FieldBase[]).filter((each) => each instanceof MapField)) {
    const entry = new Type(`MapEntry_${field.id}`, { map_entry: true })
    entry.add(new Field('key', 1, field.keyType)).add(new Field('value', 2, field.type))
    type
      .remove(field)
      .add(entry)
      .add(new Field(field.name, field.id, entry.name, 'repeated'))
  }
}

function listMessages(
  root: Protobuf.Root,
  scope: string,
  messageNodes: MessageNode[],
  parentPath: number[],
): DeclaredMessage[] {
  return messageNodes.flatMap((each, index) => {
    const name = scope ? `${scope}.${each.name}` : each.name
    const path = [...parentPath, index]
    const type = root.lookup(`.${name}`) as Protobuf.Type | null
    // A descriptor includes map entry types in its message indexes.
    return type ? [{ name, path, type }, ...listMessages(root, name, each.nestedType, path)] : []
  })
}
