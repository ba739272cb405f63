import { array, boolean, int16, int32, int64, nullable, string, struct, structs } from '../wire.ts'

const committed = { partition: int32, offset: int64, leaderEpoch: int32, metadata: string }

export const OffsetCommit = {
  name: 'OffsetCommit',
  key: 8,
  version: 8,
  request: struct({
    groupId: string,
    generation: int32,
    memberId: string,
    instanceId: nullable(string),
    topics: structs({ name: string, partitions: structs(committed) }),
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({ name: string, partitions: structs({ partition: int32, error: int16 }) }),
  }),
}

export const OffsetFetch = {
  name: 'OffsetFetch',
  key: 9,
  version: 7,
  request: struct({
    groupId: string,
    topics: structs({ name: string, partitions: array(int32) }),
    requireStable: boolean,
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({ name: string, partitions: structs({ ...committed, error: int16 }) }),
    error: int16,
  }),
}
