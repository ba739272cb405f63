export { avro, type AvroOptions } from './avro/avro.ts'
export { jsonSchema, type JsonSchemaOptions } from './json-schema/json-schema.ts'
export type { RegistryAuth, RegistryOptions, SchemaFormatOptions, SchemaReference, SubjectStrategy } from './options.ts'
export { protobuf, type ProtobufOptions } from './protobuf/protobuf.ts'
