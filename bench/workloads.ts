import { createDataset, type Dataset } from './harness/dataset.ts'
import type { SystemName } from './harness/systems.ts'
import type { JobSpec } from './jobs/settings.ts'

export interface Workload {
  name: string
  title: string
  spec: JobSpec
  /** Sized so that a JVM has work until it is warm, which can take a minute. Most runs stop at the time limit. */
  dataset: Dataset
  systems: SystemName[]
  /** If set, every system processes all of `dataset`, and the records from this index on are measured. */
  warmUpRecords?: number
}

const IN_MEMORY: SystemName[] = ['millrace-heap', 'flink-heap', 'kafka-streams-memory']
const ROCKSDB_PEERS: SystemName[] = ['flink-rocksdb', 'kafka-streams-rocksdb']

const FEW_KEYS = createDataset(96_000_000)
const MILLION_KEYS = createDataset(72_000_000, { keys: 1_000_000 })
const PURCHASES = createDataset(1_700_000, {
  format: 'purchase',
  keys: 1_000_000,
  spread: 'sequential',
  tableRows: 100_000,
})
/** All insertions, and enough updates for a JVM to compile their code. */
const PURCHASE_WARM_UP_RECORDS = 1_100_000

// Consecutive workloads with the same dataset share its topic.
export const WORKLOADS: Workload[] = [
  {
    name: 'alerts-json',
    title: 'Alerts, JSON, 10,000 keys',
    spec: { job: 'alerts' },
    dataset: FEW_KEYS,
    systems: [...IN_MEMORY, 'kafkats-flow'],
  },
  {
    name: 'windowed-rule',
    title: 'Alert rule on a sliding average',
    spec: { job: 'rules', rule: 'window', size: 60_000, slide: 1000 },
    dataset: FEW_KEYS,
    systems: ['millrace-heap', 'flink-heap'],
  },
  {
    name: 'list-map-ttl',
    title: 'List and map state with TTL',
    spec: { job: 'history', ttl: 3_600_000 },
    dataset: FEW_KEYS,
    systems: IN_MEMORY,
  },
  {
    name: 'alerts-redis',
    title: 'Alerts on Redis, 1 million keys',
    spec: { job: 'alerts' },
    dataset: MILLION_KEYS,
    systems: ['millrace-redis', ...ROCKSDB_PEERS, 'kafkajs-ioredis'],
  },
  {
    name: 'breaches-redis',
    title: 'Alerts on Redis, counting only breaches',
    spec: { job: 'breaches' },
    dataset: MILLION_KEYS,
    systems: ['millrace-redis', 'flink-rocksdb'],
  },
  {
    name: 'alerts-redis-uncached',
    title: 'Alerts on Redis, 10 million keys',
    spec: { job: 'alerts' },
    dataset: createDataset(10_000_000, { keys: 10_000_000 }),
    systems: ['millrace-redis', ...ROCKSDB_PEERS],
  },
  {
    name: 'alerts-rocksdb-skewed',
    title: 'Alerts on RocksDB, 1 million skewed keys',
    spec: { job: 'alerts' },
    dataset: createDataset(18_000_000, { keys: 1_000_000, spread: 'skewed' }),
    systems: ['millrace-rocksdb', ...ROCKSDB_PEERS],
  },
  {
    name: 'alerts-avro',
    title: 'Alerts, Avro, 10,000 keys',
    spec: { job: 'alerts' },
    dataset: { ...FEW_KEYS, format: 'avro' },
    systems: IN_MEMORY,
  },
  {
    name: 'transform',
    title: 'Transform 1 KB of nested JSON, lz4',
    spec: { job: 'transform' },
    dataset: createDataset(4_000_000, { format: 'order', compression: 'lz4' }),
    systems: IN_MEMORY,
  },
  {
    name: 'sliding-window',
    title: 'Sliding windows',
    spec: { job: 'windows', size: 10_000, slide: 2000 },
    dataset: createDataset(60_000_000, { keys: 1000 }),
    systems: IN_MEMORY,
  },
  {
    name: 'session-window',
    title: 'Session windows',
    spec: { job: 'windows', gap: 10_000 },
    dataset: createDataset(36_000_000, { keys: 1000, spread: 'drifting' }),
    // Kafka Streams' in-memory session store is several times slower here than its RocksDB one.
    systems: ['millrace-heap', 'flink-heap', 'kafka-streams-rocksdb'],
  },
  {
    name: 'interval-join',
    title: 'Interval join',
    spec: { job: 'join', upperBound: 1000 },
    dataset: createDataset(18_000_000, { spread: 'auctions' }),
    systems: IN_MEMORY,
  },
  {
    name: 'table-join',
    title: 'Stream-table join, 10,000 rows',
    spec: { job: 'tables' },
    dataset: createDataset(24_000_000, { tableRows: 10_000 }),
    systems: ['millrace-heap', 'kafka-streams-memory'],
  },
  {
    name: 'table-join-redis',
    title: 'Stream-table join on Redis, 1 million rows',
    spec: { job: 'tables' },
    dataset: createDataset(16_000_000, { keys: 1_000_000, tableRows: 1_000_000 }),
    systems: ['millrace-redis', 'kafka-streams-rocksdb'],
  },
  {
    name: 'foreign-key-join',
    title: 'Foreign-key join, 1 million rows to 100,000',
    spec: { job: 'tables' },
    dataset: PURCHASES,
    warmUpRecords: PURCHASE_WARM_UP_RECORDS,
    systems: ['millrace-heap', 'kafka-streams-memory'],
  },
  {
    name: 'foreign-key-join-redis',
    title: 'Foreign-key join on Redis, 1 million rows to 100,000',
    spec: { job: 'tables' },
    dataset: PURCHASES,
    warmUpRecords: PURCHASE_WARM_UP_RECORDS,
    systems: ['millrace-redis', 'kafka-streams-rocksdb'],
  },
]
