/** Seeded input. A record's Kafka key is its `id`, partitioned as the Java client does it. */
export interface Dataset {
  /**
   * `json`, `avro` and `protobuf` are `{ id, ts, vc }`, and `mixed` has three types of JSON events with those fields and
   * others. `order` is 1 KB of nested JSON, and `text` is `bytes` long. A `purchase` adds the key of a `customer`, which is
   * `{ name, limit }`.
   */
  format: 'json' | 'avro' | 'protobuf' | 'mixed' | 'order' | 'text' | 'purchase' | 'customer'
  records: number
  keys: number
  /**
   * The key distribution. With `drifting`, `keys` keys are active at a time, and each gets about 20 records. With
   * `auctions`, every fourth record is a new person, and the others belong to one of the last `keys` persons.
   */
  spread: 'uniform' | 'sequential' | 'skewed' | 'drifting' | 'auctions'
  partitions: number
  /** Records per second of event time. */
  perSecond: number
  bytes: number
  compression: 'none' | 'lz4'
  singleRecordBatches: boolean
  /** If above zero, a second topic is a table of this many customers. */
  tableRows: number
  /** The number of records in that topic. Those after the first `tableRows` update the rows in turn. */
  tableRecords: number
}

/** `vc` is uniform from 0 to 999, so one reading in a hundred is above this. */
export const THRESHOLD = 989

export const PARTITION_COUNT = 4

export function createDataset(records: number, overrides: Partial<Dataset> = {}): Dataset {
  return {
    format: 'json',
    records,
    keys: 10_000,
    spread: 'uniform',
    partitions: PARTITION_COUNT,
    perSecond: 10_000,
    bytes: 0,
    compression: 'none',
    singleRecordBatches: false,
    tableRows: 0,
    tableRecords: overrides.tableRows ?? 0,
    ...overrides,
  }
}
