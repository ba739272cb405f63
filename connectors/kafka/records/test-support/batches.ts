import { crc32c } from '@node-rs/crc32'
import * as fc from 'fast-check'
import { writeInt64 } from '../../client/wire.ts'
import { BatchBuilder } from '../batch-builder.ts'
import { splitBatches, type Batch } from '../batch.ts'
import { RecordCursor } from '../cursor.ts'
import { BatchField, Attribute, PREFIX_BYTES } from '../layout.ts'
import { RecordListReader, RecordListWriter, type HeaderEntry, type Payload } from '../record-list.ts'

export interface TestRecord {
  timestamp?: number
  key?: Payload
  value?: Payload
  headers?: HeaderEntry[]
}

export const origin = { topic: 'readings', partition: 3 }

const payload = fc.oneof(
  fc.constant(null),
  fc.string({ unit: 'grapheme', maxLength: 80, size: 'max' }),
  fc.string({ maxLength: 30, size: 'max' }),
  fc.uint8Array({ maxLength: 200, size: 'max' }),
)

export const arbitraryRecords = fc.array(
  fc.record({
    timestamp: fc.oneof(fc.integer({ min: 0, max: 2 ** 50 }), fc.nat(200)),
    key: payload,
    value: payload,
    headers: fc.array(fc.tuple(fc.string({ unit: 'grapheme' }), payload), { maxLength: 3 }),
  }),
  { minLength: 1 },
)

export function encodeRecordList(records: TestRecord[]): Buffer {
  const list = new RecordListWriter()
  for (const { timestamp = 0, key = null, value = null, headers } of records)
    list.add(0, timestamp, key, value, headers)
  return list.take()
}

export async function encodeBatch(
  records: TestRecord[],
  { codecId = 0, baseOffset = 0, producerId = -1, isControl = false } = {},
): Promise<Buffer> {
  const builder = new BatchBuilder(codecId)
  for (const reader = new RecordListReader(encodeRecordList(records)); reader.next();) builder.add(reader)
  const batch = await builder.build({ producerId, epoch: 0, sequence: 0, transactional: producerId >= 0 })
  writeInt64(batch, baseOffset, BatchField.baseOffset)
  if (isControl) batch[BatchField.attributes + 1]! |= Attribute.control
  return updateLengthAndCrc(batch)
}

/** Recomputes the length and the CRC, so that corruption passes those checks. */
export function updateLengthAndCrc(batch: Buffer): Buffer {
  batch.writeInt32BE(batch.length - PREFIX_BYTES, BatchField.length)
  batch.writeUInt32BE(crc32c(batch.subarray(BatchField.attributes)), BatchField.crc)
  return batch
}

export function readRecords(batches: Batch[], maxBytes?: number) {
  const records = []
  for (const batch of batches) {
    for (const cursor = new RecordCursor().open(batch, maxBytes); cursor.next();) {
      const { offset, timestamp } = cursor
      records.push({ offset, timestamp, key: cursor.getKey(), value: cursor.getValue(), headers: cursor.getHeaders() })
    }
  }
  return records
}

export const decodeRecords = (bytes: Buffer, maxBytes?: number) => readRecords(splitBatches(origin, bytes), maxBytes)
