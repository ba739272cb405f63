import type { SecureContextOptions } from 'node:tls'

/** Credentials for the registry: HTTP basic authentication, a bearer token, or OAuth client credentials. */
export type RegistryAuth =
  | { username: string; password: string }
  | { token: string }
  | {
      /** The client id for OAuth's client credentials grant. */
      clientId: string
      /** The client secret. */
      clientSecret: string
      /** The URL of the token endpoint. */
      issuerEndpointUrl: string
      /** The scope to request. */
      scope: string
      /** The id of the registry's logical cluster in Confluent Cloud. */
      logicalCluster: string
      /** The id of the identity pool in Confluent Cloud. */
      identityPoolId?: string
    }

/** Connection settings for a schema registry. */
export interface RegistryOptions {
  /**
   * One URL, or a comma-separated list that is tried in order. Default: the environment variable `SCHEMA_REGISTRY_URL`.
   */
  url?: string
  /** The credentials. Default: the user name and password in `url`, if any. */
  auth?: RegistryAuth
  /** TLS settings for an `https` URL, such as `ca`, `cert` and `key`. */
  tls?: SecureContextOptions
}

/** A reference from one schema to another that is registered. */
export interface SchemaReference {
  /** The name that the referencing schema uses: an Avro type name, a Protobuf import path or a JSON Schema `$ref`. */
  name: string
  /** The subject of the referenced schema. */
  subject: string
  /** The version of the referenced schema within `subject`. */
  version: number
}

/**
 * How the registry subject is named: `'topic'` gives `TOPIC-key` or `TOPIC-value`, `'record'` gives the full name of
 * the record type (a JSON Schema's `title`), and `'topic-record'` gives `TOPIC-NAME`. A function returns the subject.
 */
export type SubjectStrategy =
  | 'topic'
  | 'record'
  | 'topic-record'
  | ((context: { topic: string; part: 'key' | 'value'; recordName: string | undefined }) => string)

/** The options that `avro`, `protobuf` and `jsonSchema` share. */
export interface SchemaFormatOptions<Schema> {
  /** The registry's URL or connection settings. Default: the environment variable `SCHEMA_REGISTRY_URL`. */
  registry?: string | RegistryOptions
  /**
   * The reader schema when decoding, and the writer schema when encoding. By default each record is decoded with its
   * writer schema, and encoded with the subject's latest schema.
   */
  schema?: Schema
  /** The registered schemas that `schema` imports. */
  references?: SchemaReference[]
  /** How the subject is named. Default `'topic'`, as in `readings-value`. */
  subjectStrategy?: SubjectStrategy
  /** Whether encoding registers `schema` if the subject does not have it. Default true. */
  autoRegister?: boolean
  /** Where encoding puts the schema id. Default `'payload'`. Decoding accepts both. */
  schemaId?: 'payload' | 'header'
}

export const FORMAT_OPTIONS = ['registry', 'schema', 'references', 'subjectStrategy', 'autoRegister', 'schemaId']

/** The options that Avro and Protobuf share. */
export interface BinaryFormatOptions {
  /** How 64-bit integers are decoded. Default `'auto'`: a number for a safe integer, and otherwise a bigint. */
  longs?: 'auto' | 'bigint'
  /** The field that receives the full name of the writer's type. When encoding, it selects the type and is omitted. */
  typeField?: string
  /** With `'none'`, records have no schema id, `schema` is required, and no registry is used. Default `'confluent'`. */
  framing?: 'confluent' | 'none'
}

export const BINARY_FORMAT_OPTIONS = [...FORMAT_OPTIONS, 'longs', 'typeField', 'framing']
