/** The text of a schema and of its transitive references. `imports` is in dependency order. */
export interface Schema {
  text: string
  imports: Map<string, string>
  /** True if the schema comes from the registry instead of the format's options. */
  isFromRegistry?: boolean
}

export interface Decoder {
  /** Decodes `bytes[start, end)`. If the schema id is in a header, `idSuffix` is the rest of that header. */
  (bytes: Buffer, start: number, end: number, idSuffix?: Buffer): unknown
  /** Whether every result is serializable and referenced by nothing else, so that it needs no copy. */
  isOwned?: boolean
}

export interface Encoder {
  /** The full name of the type that is written. */
  readonly recordName: string | undefined
  /** The bytes to write after the schema id: Protobuf's message indexes. */
  readonly idSuffix?: Uint8Array
  /** Throws `SchemaValidationError` for an invalid `value`. The result is valid until the next call. */
  encode(value: unknown): Uint8Array
}

/** The options of `avro` and `protobuf` that affect their codecs. */
export interface CodecOptions {
  readonly longsAsBigints?: boolean
  readonly typeField?: string
  /** Set by `framing: 'none'`. */
  readonly isUnframed?: boolean
}

/** Receives the conditions that a codec reports as warnings. */
export interface CodecListener {
  /** Called at least once for each type whose decoded values do not include the type name. */
  onUnnamedType(typeName: string): void
  /** Called if records are not validated, since the registry's schema cannot be compiled. */
  onUnusableSchema(error: unknown): void
}

/** Creates the codecs of Avro, Protobuf or JSON Schema. Both methods throw if a schema is unusable. */
export interface SchemaLanguage {
  /** The registry's `schemaType`. */
  readonly type: 'AVRO' | 'PROTOBUF' | 'JSON'
  /** The name of the public format function, for error messages. */
  readonly owner: string
  /** Whether records can be decoded without the writer's schema. */
  readonly isSelfDescribing?: boolean
  /** The field that holds each record's type name. */
  readonly typeField?: string
  createDecoder(writerSchema: Schema, readerSchema: Schema | undefined, listener?: CodecListener): Decoder
  /** `typeName` is the value of a record's `typeField`. Throws `SchemaValidationError` if `schema` lacks that type. */
  createEncoder(schema: Schema, typeName?: string, listener?: CodecListener): Encoder
}
