import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import { fileSource } from '../../connectors/io/index.ts'
import { kafkaSource, type KafkaSourceOptions } from '../../connectors/kafka/index.ts'
import { checkTopicName } from '../../connectors/kafka/client/topics.ts'
import { avro, jsonSchema, protobuf, type RegistryOptions } from '../../connectors/schema-registry/index.ts'
import type { EventTimeOptions, Timestamp } from '../../core/api/event-time.ts'
import { json } from '../../core/formats/index.ts'
import type { Format } from '../../core/spi/format.ts'
import type { Source } from '../../core/spi/source.ts'
import { toMillis } from '../../core/util/duration.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { getFieldReader } from '../../rules/fields.ts'
import { splitList } from '../settings.ts'
import { limitDepth } from './depth-limit.ts'

export const FORMAT_NAMES = ['json', 'avro', 'protobuf', 'json-schema'] as const
export type FormatName = (typeof FORMAT_NAMES)[number]

const NANOSECONDS_PER_UNIT = { s: 1_000_000_000n, ms: 1_000_000n, us: 1000n, ns: 1n }
type TimestampUnit = keyof typeof NANOSECONDS_PER_UNIT

/** The flags that describe the records, which the alert job and a backtest share. */
export interface InputOptions {
  input?: string
  format?: string
  schemaRegistry?: string
  schemaRegistryToken?: string
  timestamp?: string
  timestampUnit?: string
  maxOutOfOrderness?: string
}

/** The validated `InputOptions`, as plain data that can reach every thread. */
export interface InputConfig {
  /** Exactly one of `path` and `topics` is set. */
  readonly path: string | undefined
  readonly topics: string[] | undefined
  readonly format: FormatName
  readonly registry: RegistryOptions
  readonly timestampField: string | undefined
  readonly timestampUnit: TimestampUnit
  readonly maxOutOfOrdernessMs: number
}

export function resolveInput(options: InputOptions): InputConfig {
  const { input, timestamp, schemaRegistry, schemaRegistryToken } = options
  if (input === undefined)
    throw new MillraceError('INVALID_OPTION', 'input must be given: a topic, or a file of JSON lines')
  const path = isFilePath(input) ? resolve(input) : undefined
  const format = checkOneOf(options.format ?? 'json', FORMAT_NAMES, 'format')
  if (path !== undefined && format !== 'json')
    throw new MillraceError('INVALID_OPTION', `format must be json for a file, not ${format}`)
  if (path !== undefined && !timestamp)
    throw new MillraceError(
      'INVALID_OPTION',
      "timestamp must be given for a file: the field that holds a record's time",
    )
  const units = Object.keys(NANOSECONDS_PER_UNIT) as TimestampUnit[]
  return {
    path,
    topics:
      path === undefined ? splitList(input.trim() || ['']).map((topic) => checkTopicName(topic, 'input')) : undefined,
    format,
    registry: {
      url: schemaRegistry,
      ...(schemaRegistryToken !== undefined && { auth: { token: schemaRegistryToken } }),
    },
    timestampField: timestamp,
    timestampUnit: checkOneOf(options.timestampUnit ?? 'ms', units, 'timestampUnit'),
    maxOutOfOrdernessMs: toMillis(options.maxOutOfOrderness ?? 0, 'maxOutOfOrderness'),
  }
}

/** Whether a flag's value names a file and not a topic: it has a directory, or a file's extension and exists. */
export function isFilePath(text: string): boolean {
  if (/[/\\]|\.(jsonl|ndjson)$/i.test(text)) return true
  return /\.\w+$/.test(text) && statSync(text, { throwIfNoEntry: false })?.isFile() === true
}

export function createInputFormat({ format, registry }: InputConfig): Format<unknown> {
  return limitDepth(format === 'json' ? json() : { avro, protobuf, 'json-schema': jsonSchema }[format]({ registry }))
}

export function createInputSource(
  { path, topics }: InputConfig,
  options: Omit<KafkaSourceOptions<unknown>, 'topic'>,
): Source<unknown> {
  return topics ? kafkaSource({ ...options, topic: topics }) : fileSource({ path: path!, format: options.format })
}

export function getEventTimeOptions(config: InputConfig): EventTimeOptions<unknown> {
  const { timestampField, timestampUnit, maxOutOfOrdernessMs } = config
  return {
    maxOutOfOrderness: maxOutOfOrdernessMs,
    ...(timestampField !== undefined && { timestamp: createTimestampReader(timestampField, timestampUnit) }),
  }
}

/** The unit applies to numbers only: a `Date` or an ISO 8601 string has its own. */
function createTimestampReader(field: string, unit: TimestampUnit): (record: unknown) => Timestamp {
  const readField = getFieldReader(field)
  const nanosecondsPerUnit = NANOSECONDS_PER_UNIT[unit]
  const unitsPerMs = 1e6 / Number(nanosecondsPerUnit)
  return (record) => {
    const value = readField(record)
    if (value === undefined) throw new Error(`it has no field '${field}'`)
    if (unit === 'ms') return value as Timestamp
    if (typeof value === 'bigint') return (value * nanosecondsPerUnit) / NANOSECONDS_PER_UNIT.ms
    if (typeof value !== 'number') return value as Timestamp
    return unit === 's' ? Math.round(value * 1000) : Math.floor(value / unitsPerMs)
  }
}
