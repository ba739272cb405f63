import type { ClusterOptions } from './topics.ts'

export type Data = string | Uint8Array

export type Compression = 'none' | 'gzip' | 'snappy' | 'lz4' | 'zstd'

export interface ReadOptions extends ClusterOptions {
  /** Of keys, values and header values. Default `utf8`; `hex` or `base64` for bytes. */
  encoding?: BufferEncoding
}

export interface Position {
  partition: number
  offset: number
}

/** A record as another client read it. */
export interface TopicRecord extends Position {
  timestamp: number
  key: string | null
  value: string | null
  headers: Record<string, string | null>
}

export interface EncodedRecord extends Omit<TopicRecord, 'headers'> {
  headers: [string, string | null][]
}

/** Turns records whose bytes are text in one encoding into another, ordered by partition and offset. */
export function decodeRecords(
  records: EncodedRecord[],
  from: BufferEncoding,
  to: BufferEncoding = 'utf8',
): TopicRecord[] {
  const decode = (bytes: string | null): string | null =>
    bytes === null ? null : Buffer.from(bytes, from).toString(to)
  return records
    .map((record) => ({
      ...record,
      key: decode(record.key),
      value: decode(record.value),
      headers: Object.fromEntries(record.headers.map(([name, value]) => [name, decode(value)])),
    }))
    .sort((a, b) => a.partition - b.partition || a.offset - b.offset)
}
