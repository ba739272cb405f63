/** A job and its parameters. Durations are milliseconds. */
export interface JobSpec {
  job:
    | 'alerts'
    | 'variations'
    | 'breaches'
    | 'transform'
    | 'history'
    | 'windows'
    | 'join'
    | 'tables'
    | 'wide-state'
    | 'timers'
    | 'collections'
    | 'sized'
    | 'checkpoints'
    | 'large-values'
    | 'fan-out'
    | 'postgres'
    | 'rules'
    | 'nexmark'
  /**
   * The window size; the initial element count in `collections`; the last checkpoint in `checkpoints`; the bytes of a
   * value in `large-values`; the records per input in `fan-out`.
   */
  size?: number
  slide?: number
  gap?: number
  upperBound?: number
  ttl?: number
  /** What the rules topic of the job `rules` holds. With `devices`, `size` is the number of rules. */
  rule?: 'threshold' | 'window' | 'devices' | 'change'
  devicesPerRule?: number
  /** How `fan-out` emits its records. */
  emitter?: 'flatMap' | 'out.collect'
  /** Whether `fan-out` sends its records through a `keyBy`. */
  isKeyed?: boolean
  /** How the job `variations` differs from `alerts`. */
  variation?: 'map' | 'record-source' | 'object' | 'write-all' | 'map-async' | 'list' | 'valibot' | 'protobuf' | 'mixed'
  /** The topic to which `write-all` writes the readings that are no alerts. */
  secondOutput?: string
  /** Millrace's option of that name, in `alerts` and `history`. */
  onError?: 'dead-letter'
  /** The URL of the database that the job `postgres` writes to. */
  postgres?: string
  /** Kafka Streams with nothing set but exactly-once. */
  untuned?: boolean
  /** Runs as one of several processes, with a repartition topic before the keyed operator. */
  cluster?: boolean
  /** The query of the job `nexmark`, and the fields of its primary key. */
  query?: string
  keyFields?: readonly string[]
}

/** The configuration of every system's job, passed as JSON in `BENCH_SETTINGS`. */
export interface Settings extends JobSpec {
  /** Unique to the trial, and part of the name of all its Kafka topics and Redis keys. */
  name: string
  brokers: string
  redis: string
  registry: string
  input: string
  output: string
  rules: string
  directory: string
  state: 'heap' | 'redis' | 'rocksdb'
  format: string
  compression: 'none' | 'lz4'
  parallelism: number
  /** What the rules topic holds. */
  threshold: number
}

export const READING_SCHEMA = {
  type: 'record',
  name: 'Reading',
  fields: [
    { name: 'id', type: 'string' },
    { name: 'ts', type: 'long' },
    { name: 'vc', type: 'int' },
  ],
}

export const READING_PROTO = 'syntax = "proto3"; message Reading { string id = 1; int64 ts = 2; int32 vc = 3; }'

export function getTableTopic(inputTopic: string): string {
  return `${inputTopic}-table`
}

export function readSettings(): Required<Settings> {
  return JSON.parse(process.env.BENCH_SETTINGS!)
}
