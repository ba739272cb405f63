// The record batch of message format 2: https://kafka.apache.org/documentation/#recordbatch

/** Where each field of a batch's header starts. */
export const BatchField = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  recordCount: 57,
} as const

export const HEADER_BYTES = 61
/** The bytes that `length` does not count. */
export const PREFIX_BYTES = 12
export const MAGIC = 2

export const Attribute = { codec: 0x07, logAppendTime: 0x08, transactional: 0x10, control: 0x20 } as const

/** The default maximum size of a decompressed batch, and the maximum size of a written record. */
export const MAX_BATCH_BYTES = 64 * 1024 * 1024
