import {
  array,
  bytes,
  int8,
  int16,
  int32,
  int64,
  nullable,
  string,
  struct,
  structs,
  uuid,
  versioned,
  ZERO_UUID,
} from '../wire.ts'

/** The replica id that a consumer sends. A follower would send its node id. */
export const CONSUMER_REPLICA_ID = -1
export const READ_UNCOMMITTED = 0
export const READ_COMMITTED = 1

export const Produce = {
  name: 'Produce',
  key: 0,
  version: 9,
  minVersion: 7,
  flexibleVersion: 9,
  request: struct({
    transactionalId: nullable(string),
    acks: int16,
    timeout: int32,
    topics: structs({ name: string, partitions: structs({ partition: int32, records: bytes }) }),
  }),
  response: struct({
    topics: structs({
      name: string,
      partitions: structs({
        partition: int32,
        error: int16,
        baseOffset: int64,
        logAppendTime: int64,
        logStartOffset: int64,
        recordErrors: versioned({ from: 8 }, structs({ index: int32, message: string }), []),
        message: versioned({ from: 8 }, string, ''),
      }),
    }),
    throttleTime: int32,
  }),
}

/** Later versions identify topics by id, so that a recreated topic cannot be mistaken for the old one. */
export const LAST_FETCH_VERSION_BY_NAME = 12
const fetchTopic = {
  name: versioned({ to: LAST_FETCH_VERSION_BY_NAME }, string, ''),
  id: versioned({ from: LAST_FETCH_VERSION_BY_NAME + 1 }, uuid, ZERO_UUID),
}

export const Fetch = {
  name: 'Fetch',
  key: 1,
  version: 13,
  minVersion: 11,
  flexibleVersion: 12,
  request: struct({
    replica: int32,
    maxWait: int32,
    minBytes: int32,
    maxBytes: int32,
    isolation: int8,
    sessionId: int32,
    sessionEpoch: int32,
    topics: structs({
      ...fetchTopic,
      partitions: structs({
        partition: int32,
        leaderEpoch: int32,
        offset: int64,
        lastFetchedEpoch: versioned({ from: 12 }, int32, -1),
        logStartOffset: int64,
        maxBytes: int32,
      }),
    }),
    forgotten: structs({ ...fetchTopic, partitions: array(int32) }),
    rack: string,
  }),
  response: struct({
    throttleTime: int32,
    error: int16,
    sessionId: int32,
    topics: structs({
      ...fetchTopic,
      partitions: structs({
        partition: int32,
        error: int16,
        highWatermark: int64,
        lastStableOffset: int64,
        logStartOffset: int64,
        aborted: structs({ producerId: int64, firstOffset: int64 }),
        preferredReplica: int32,
        records: bytes,
      }),
    }),
  }),
}

export const ListOffsets = {
  name: 'ListOffsets',
  key: 2,
  version: 6,
  minVersion: 4,
  flexibleVersion: 6,
  request: struct({
    replica: int32,
    isolation: int8,
    topics: structs({ name: string, partitions: structs({ partition: int32, leaderEpoch: int32, timestamp: int64 }) }),
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({
      name: string,
      partitions: structs({ partition: int32, error: int16, timestamp: int64, offset: int64, leaderEpoch: int32 }),
    }),
  }),
}

export const OffsetForLeaderEpoch = {
  name: 'OffsetForLeaderEpoch',
  key: 23,
  version: 4,
  request: struct({
    replica: int32,
    topics: structs({
      name: string,
      partitions: structs({ partition: int32, currentLeaderEpoch: int32, leaderEpoch: int32 }),
    }),
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({
      name: string,
      partitions: structs({ error: int16, partition: int32, leaderEpoch: int32, endOffset: int64 }),
    }),
  }),
}

export const DeleteRecords = {
  name: 'DeleteRecords',
  key: 21,
  version: 2,
  request: struct({
    topics: structs({ name: string, partitions: structs({ partition: int32, offset: int64 }) }),
    timeout: int32,
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({ name: string, partitions: structs({ partition: int32, lowWatermark: int64, error: int16 }) }),
  }),
}
