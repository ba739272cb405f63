import { hasCode, MillraceError } from '../../core/util/errors.ts'
import type { Format, FormatContext } from '../../core/spi/format.ts'
import type { Logger } from '../../core/spi/logger.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { declareCapabilities } from '../../core/util/capabilities.ts'
import { CodecWarnings } from './codec-warnings.ts'
import { compileCodec, createOutputError, getSchemaText, CONFIGURED_SCHEMA_TITLE } from './codecs.ts'
import type { Decoder, Encoder, Schema, SchemaLanguage } from './language.ts'
import { LookupCache } from './lookup-cache.ts'
import type { SchemaFormatOptions } from './options.ts'
import { Registry, type RegisteredSchema, type SchemaInfo } from './registry.ts'
import { createSubjectNamer, type SubjectNamer } from './subjects.ts'
import { omitTypeField, readTypeName } from './type-field.ts'
import { encodeGuid, ID_BYTES, ID_HEADERS, encodeId, readHeader, readId } from './wire-format.ts'

/** How long an unknown schema id is cached before it is looked up again. */
const UNKNOWN_ID_TTL_MS = 10_000

type Part = FormatContext['part']
type DecoderCache = LookupCache<number | string, Decoder>

interface EncodeTarget {
  subject: string
  encoder: Encoder
  /** The encoded schema id and its suffix, for the payload prefix or the header. */
  encodedId: Buffer
}

/** Implements Confluent's wire format, and caches a synchronous codec for each schema. */
export class RegistryFormat<T> implements Format<T> {
  private readonly registry: Registry
  private readonly configuredSchema: SchemaInfo | undefined
  private readonly getSubject: SubjectNamer
  private readonly autoRegister: boolean
  private readonly idInHeader: boolean
  private readonly ownership = { isOwned: false }
  /** Keyed by topic and part, since a schema id is unique only within the registry context of their subject. */
  private readonly decoders = new Map<string, DecoderCache>()
  private lastSource: { topic: string; part: Part; decoders: DecoderCache } | undefined
  /** Keyed by topic, followed by a NUL character and the record's type name if it has one. */
  private readonly targets = {
    key: new LookupCache((destination: string) => this.findTarget(destination, 'key')),
    value: new LookupCache((destination: string) => this.findTarget(destination, 'value')),
  }
  private readonly configuredRecordName: string | undefined
  /** The logger of the sink that last called `encode`. */
  private sinkLog: Logger | undefined

  constructor(
    private readonly language: SchemaLanguage,
    options: SchemaFormatOptions<string | object>,
  ) {
    const { registry = {}, schema, references = [], autoRegister = true, schemaId = 'payload' } = options
    const { owner, type } = language
    this.registry = new Registry(typeof registry === 'string' ? { url: registry } : registry)
    this.getSubject = createSubjectNamer(options.subjectStrategy, owner)
    this.autoRegister = checkOneOf(autoRegister, [true, false], `${owner}'s autoRegister`)
    this.idInHeader = checkOneOf(schemaId, ['payload', 'header'], `${owner}'s schemaId`) === 'header'
    declareCapabilities(this, { ownership: this.ownership })
    if (schema === undefined) return
    const text = getSchemaText(schema)
    this.configuredSchema = { schemaType: type, schema: text, references }
    if (references.length === 0)
      this.configuredRecordName = this.compileConfiguredEncoder({ text, imports: new Map() }).recordName
  }

  decode(bytes: Buffer, start: number, end: number, context: FormatContext): T {
    const header = context.headers()[context.part === 'key' ? ID_HEADERS.key : ID_HEADERS.value]
    if (!header) return this.getDecoder(readId(bytes, start, end), context)(bytes, start + ID_BYTES, end) as T
    const { id, idSuffix } = readHeader(header)
    return this.getDecoder(id, context)(bytes, start, end, idSuffix) as T
  }

  encode(value: T, context: FormatContext): Uint8Array {
    const { typeField } = this.language
    const typeName = readTypeName(value, typeField)
    const destination = typeName === undefined ? context.topic : `${context.topic}\0${typeName}`
    this.sinkLog = context.log
    const { subject, encoder, encodedId } = this.targets[context.part].get(destination)
    const headers = context.headers()
    const name = ID_HEADERS[context.part]
    // A header copied from an input record would override the id in the payload.
    if (this.idInHeader) headers[name] = encodedId
    else if (name in headers) delete headers[name]
    try {
      const payload = encoder.encode(typeName === undefined ? value : omitTypeField(value, typeField!))
      return this.idInHeader ? Buffer.from(payload) : Buffer.concat([encodedId, payload])
    } catch (error) {
      throw createOutputError(`the schema of '${subject}'`, error)
    }
  }

  private getDecoder(id: number | string, { topic, part, log }: FormatContext): Decoder {
    let source = this.lastSource
    if (source?.topic !== topic || source.part !== part) {
      source = this.lastSource = { topic, part, decoders: this.getDecoders(topic, part, log) }
    }
    const decoder = source.decoders.get(id)
    this.ownership.isOwned = decoder.isOwned === true
    return decoder
  }

  private getDecoders(topic: string, part: Part, log: Logger | undefined): DecoderCache {
    const subject = this.predictSubject(topic, part)
    return this.decoders.getOrInsertComputed(`${topic}\0${part}`, () => {
      const warnings = new CodecWarnings(topic, log)
      const cache: DecoderCache = new LookupCache(
        async (id) => (await this.findDecoder(id, subject, warnings)) ?? createUnknownIdDecoder(id, cache),
      )
      return cache
    })
  }

  /** Returns '', which selects the default context, if the strategy needs a record name that is not known yet. */
  private predictSubject(topic: string, part: Part): string {
    try {
      return this.getSubject({ topic, part, recordName: this.configuredRecordName }) ?? ''
    } catch {
      return ''
    }
  }

  private async findDecoder(
    id: number | string,
    subject: string,
    warnings: CodecWarnings,
  ): Promise<Decoder | undefined> {
    const { language, registry } = this
    const info = await registry.find(id, subject)
    if (!info) return undefined
    const mismatch = this.describeMismatch(info, `schema ${id}`)
    if (mismatch) {
      return () => {
        throw new Error(mismatch)
      }
    }
    assertNoEncryptionRule(info, `schema ${id}`)
    const writerSchema = await this.resolveRegistered(info, subject)
    const readerSchema =
      this.configuredSchema && (await registry.resolveImports(this.configuredSchema, info.subject ?? subject))
    const listener = warnings.createListener(`schema ${id}`)
    return compileCodec(language, `schema ${id}`, () => language.createDecoder(writerSchema, readerSchema, listener))
  }

  private async resolveRegistered(info: RegisteredSchema, subject: string): Promise<Schema> {
    try {
      return { ...(await this.registry.resolveImports(info, info.subject ?? subject)), isFromRegistry: true }
    } catch (error) {
      if (!this.language.isSelfDescribing || !hasCode(error, 'NOT_FOUND')) throw error
      return { text: info.schema, imports: new Map(), isFromRegistry: true }
    }
  }

  private async findTarget(destination: string, part: Part): Promise<EncodeTarget> {
    const { language, registry, configuredSchema } = this
    const [topic, typeName] = destination.split('\0') as [string, string?]
    const resolved =
      configuredSchema && (await registry.resolveImports(configuredSchema, this.predictSubject(topic, part)))
    let encoder = resolved && this.compileConfiguredEncoder(resolved, typeName)
    const subject = this.getSubject({ topic, part, recordName: encoder?.recordName ?? typeName })
    const registered = configuredSchema
      ? await (this.autoRegister
          ? registry.register(subject, configuredSchema)
          : registry.lookUpSchema(subject, configuredSchema))
      : await registry.getLatest(subject)
    const title = `the schema of '${subject}'`
    assertNoEncryptionRule(registered, title)
    if (!encoder) {
      const mismatch = this.describeMismatch(registered, title)
      if (mismatch) throw new MillraceError('INVALID_JOB', `Cannot write: ${mismatch}`)
      const schema = await this.resolveRegistered(registered, subject)
      const listener = new CodecWarnings(topic, this.sinkLog).createListener(title)
      encoder = compileCodec(language, title, () => language.createEncoder(schema, typeName, listener))
    }
    const id = this.idInHeader && registered.guid ? encodeGuid(registered.guid) : encodeId(registered.id!)
    return { subject, encoder, encodedId: Buffer.concat([id, encoder.idSuffix ?? Buffer.alloc(0)]) }
  }

  private describeMismatch({ schemaType = 'AVRO' }: SchemaInfo, title: string): string | undefined {
    if (schemaType === this.language.type) return undefined
    return `${title} has the type ${schemaType}, which ${this.language.owner}() does not support`
  }

  private compileConfiguredEncoder(schema: Schema, typeName?: string): Encoder {
    return compileCodec(this.language, CONFIGURED_SCHEMA_TITLE, () => this.language.createEncoder(schema, typeName))
  }
}

function createUnknownIdDecoder(id: number | string, cache: DecoderCache): Decoder {
  let expiry: number | undefined
  return (...record) => {
    expiry ??= performance.now() + UNKNOWN_ID_TTL_MS
    if (performance.now() <= expiry) throw new Error(`the registry has no schema ${id}`)
    cache.invalidate(id)
    return cache.get(id)(...record)
  }
}

/** Ignoring an encryption rule would decode ciphertext as data, or write confidential fields as plaintext. */
function assertNoEncryptionRule({ ruleSet }: SchemaInfo, title: string): void {
  const rules = [...(ruleSet?.domainRules ?? []), ...(ruleSet?.encodingRules ?? [])]
  if (!rules.some((rule) => rule.type?.startsWith('ENCRYPT') && !rule.disabled)) return
  throw new MillraceError('INVALID_JOB', `Millrace does not run the encryption rule that ${title} has`)
}
