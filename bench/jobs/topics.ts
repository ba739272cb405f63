import { json, type Format, type Sink, type Source } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'
import { READING_SCHEMA, readSettings } from './settings.ts'

export const settings = readSettings()

const Reading = z.object({ id: z.string(), ts: z.number(), vc: z.number() })
export type Reading = z.infer<typeof Reading>
export type Alert = Reading & { threshold: number; count: number }

/** The registry client is loaded only by the job that needs it, as in a user's program. */
export const readingFormat: Format<Reading> =
  settings.format === 'avro'
    ? (await import('millrace/schema-registry')).avro<Reading>({ registry: settings.registry, schema: READING_SCHEMA })
    : json(Reading)

export const EVENT_TIME = { timestamp: (reading: Reading): number => reading.ts, maxOutOfOrderness: 0 }

export function createSource<T>(format: Format<T>): Source<T> {
  return kafkaSource({ topic: settings.input, format })
}

export function createReadingSource(): Source<Reading> {
  return createSource(readingFormat)
}

export function createSink<T>(key: (value: T) => string): Sink<T> {
  return kafkaSink<T>({ topic: settings.output, format: json(), key, compression: settings.compression })
}
