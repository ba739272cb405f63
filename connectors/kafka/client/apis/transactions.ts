import { array, boolean, int16, int32, int64, nullable, string, struct, structs } from '../wire.ts'

const producer = { producerId: int64, epoch: int16 }

export const InitProducerId = {
  name: 'InitProducerId',
  key: 22,
  version: 4,
  minVersion: 3,
  request: struct({ transactionalId: nullable(string), timeout: int32, ...producer }),
  response: struct({ throttleTime: int32, error: int16, ...producer }),
}

export const AddPartitionsToTxn = {
  name: 'AddPartitionsToTxn',
  key: 24,
  version: 3,
  request: struct({
    transactionalId: string,
    ...producer,
    topics: structs({ name: string, partitions: array(int32) }),
  }),
  response: struct({
    throttleTime: int32,
    topics: structs({ name: string, partitions: structs({ partition: int32, error: int16 }) }),
  }),
}

export const EndTxn = {
  name: 'EndTxn',
  key: 26,
  version: 3,
  request: struct({ transactionalId: string, ...producer, commit: boolean }),
  response: struct({ throttleTime: int32, error: int16 }),
}

export const DescribeTransactions = {
  name: 'DescribeTransactions',
  key: 65,
  version: 0,
  request: struct({ transactionalIds: array(string) }),
  response: struct({
    throttleTime: int32,
    transactions: structs({
      error: int16,
      transactionalId: string,
      state: string,
      timeout: int32,
      startTime: int64,
      ...producer,
      topics: structs({ name: string, partitions: array(int32) }),
    }),
  }),
}

export const DescribeProducers = {
  name: 'DescribeProducers',
  key: 61,
  version: 0,
  request: struct({ topics: structs({ name: string, partitions: array(int32) }) }),
  response: struct({
    throttleTime: int32,
    topics: structs({
      name: string,
      partitions: structs({
        partition: int32,
        error: int16,
        message: string,
        producers: structs({
          producerId: int64,
          epoch: int32,
          lastSequence: int32,
          lastTimestamp: int64,
          coordinatorEpoch: int32,
          /** -1 if the producer has no open transaction on the partition. */
          transactionStartOffset: int64,
        }),
      }),
    }),
  }),
}
