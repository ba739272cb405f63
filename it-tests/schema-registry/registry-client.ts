import { SchemaRegistryClient } from '@confluentinc/schemaregistry/dist/schemaregistry-client.js'
import { getSchemaRegistryUrl } from '../support/index.ts'

export function registryClient(): SchemaRegistryClient {
  return new SchemaRegistryClient({ baseURLs: [getSchemaRegistryUrl()] })
}

export function avroRecord(name: string, types: Record<string, unknown>): object {
  return { type: 'record', name, fields: Object.entries(types).map(([name, type]) => ({ name, type })) }
}
