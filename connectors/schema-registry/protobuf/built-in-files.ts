import { readFileSync } from 'node:fs'
import { REGISTRY_CLIENT, peers } from '../peers.ts'
import { fromDescriptor, loadProtobufjs, parseFile, type FileDescriptor, type ProtoFile } from './parse-file.ts'

const IN_PROTOBUFJS = /^google\/protobuf\/(api|descriptor|source_context|type)\.proto$/
const IN_REGISTRY_CLIENT = /^(google\/type\/\w+|confluent\/type\/decimal|confluent\/meta)\.proto$/
const VARIANT_FILE =
  'syntax = "proto3"; package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }'

/**
 * Loads a file that is built into Confluent's registry, which schemas import without a reference. Returns undefined for
 * any other file, such as one that only declares options.
 */
export function loadBuiltInFile(name: string): ProtoFile | undefined {
  if (name === 'confluent/type/variant.proto') return parseFile(VARIANT_FILE)
  if (IN_PROTOBUFJS.test(name)) return parseFile(readFileSync(peers.resolve(`protobufjs/${name}`), 'utf8'))
  if (IN_REGISTRY_CLIENT.test(name)) return loadFromRegistryClient(name)
  const wellKnown = name.startsWith('google/protobuf/') && loadProtobufjs().common.get(name)
  if (!wellKnown) return undefined
  // protobufjs defines the field names of these types in camel case.
  const camelCase = /"(null|number|string|bool|struct|list|type)(Value|Url)"/g
  const json = JSON.stringify(wellKnown).replace(camelCase, (_, head, tail) => `"${head}_${tail.toLowerCase()}"`)
  return { package: 'google.protobuf', dependency: [], messageType: [], definitions: JSON.parse(json).nested }
}

function loadFromRegistryClient(name: string): ProtoFile {
  const path = name.replace('confluent/type', 'confluent/types').replace('.proto', '_pb.js')
  const exported = Object.values(
    peers.require<Record<string, { proto?: FileDescriptor }>>(`${REGISTRY_CLIENT}/dist/${path}`),
  )
  return fromDescriptor(exported.find(({ proto }) => proto?.messageType)!.proto!)
}
