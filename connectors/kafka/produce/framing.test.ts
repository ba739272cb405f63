import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { COMPRESSIONS } from '../records/codecs/index.ts'
import { ANY_PARTITION, RecordListReader, RecordListWriter } from '../records/record-list.ts'
import { frameRecords, listFramedBatches, unframeRecords } from './framing.ts'
import { Partitioner } from './partitioner.ts'

const BATCH_LIMIT_BYTES = 300
const partitions = [0, 1, 2].map((partition) => ({ partition, leader: 1 }))
const layout = { partitions, batchLimitBytes: BATCH_LIMIT_BYTES }

function createList(records: { partition: number; timestamp?: number; key?: string; size?: number }[]): Buffer {
  const list = new RecordListWriter()
  for (const [index, { partition, timestamp = 0, key = '', size = 0 }] of records.entries())
    list.add(partition, timestamp, key, String(index).padEnd(size), index % 3 === 0 ? [['name', null]] : undefined)
  return list.take()
}

function describeRecord({ timestamp, bytes, bodyStart, recordEnd }): string {
  return `${timestamp} ${bytes.toString('hex', bodyStart, recordEnd)}`
}

/** Returns the records of each partition, as the producer would assign them. */
function partitionList(list: Buffer): string[][] {
  const byPartition = partitions.map((): string[] => [])
  for (const record = new RecordListReader(list); record.next();) {
    const partition =
      record.partition === ANY_PARTITION ? new Partitioner().selectPartition(record, partitions) : record.partition
    byPartition[partition]!.push(describeRecord(record))
  }
  return byPartition
}

test('framed batches hold the records that the producer would put in each partition, and unframe to them', async () => {
  const record = fc.record({
    partition: fc.nat(2),
    timestamp: fc.nat(2 ** 30),
    key: fc.string({ unit: 'grapheme' }),
    size: fc.nat(400),
  })
  const records = fc.array(record, { minLength: 1, maxLength: 30 })
  const property = fc.asyncProperty(
    records,
    fc.boolean(),
    fc.constantFrom(...COMPRESSIONS),
    async (inputs, isAddressed, compression) => {
      const list = createList(inputs.map((input) => (isAddressed ? input : { ...input, partition: ANY_PARTITION })))
      const { framing, bytes } = structuredClone(await frameRecords(list, compression, layout)!)
      const byPartition = partitions.map((): string[] => [])
      for (const { partition, batch } of listFramedBatches(framing, bytes)) {
        expect(batch.size <= BATCH_LIMIT_BYTES || batch.recordCount === 1).toBe(true)
        for (const cursor = batch.openCursor(); cursor.next();) byPartition[partition]!.push(describeRecord(cursor))
      }
      expect(byPartition).toEqual(partitionList(list))
      expect(partitionList(await unframeRecords(framing, bytes))).toEqual(byPartition)
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 100 })
})

test.each([[[0, ANY_PARTITION]], [[ANY_PARTITION, 0]], [[0, 3]]])(
  'does not frame records for the partitions %j',
  (named) => {
    expect(frameRecords(createList(named.map((partition) => ({ partition }))), 'none', layout)).toBeUndefined()
  },
)
