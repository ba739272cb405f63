import { beforeAll, describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { hasCode } from '../../../core/util/errors.ts'
import { splitBatches } from './batch.ts'
import { COMPRESSIONS, loadCodec } from './codecs/index.ts'
import { filterCommittedBatches } from './committed.ts'
import { BatchField, HEADER_BYTES } from './layout.ts'
import type { Payload } from './record-list.ts'
import {
  decodeRecords,
  encodeBatch,
  origin,
  readRecords,
  updateLengthAndCrc,
  arbitraryRecords,
} from './test-support/batches.ts'

const CODECS = COMPRESSIONS.map((name, codecId) => ({ name, codecId }))
const toBuffer = (payload: Payload) => (payload === null ? null : Buffer.from(payload))

beforeAll(() => Promise.all([1, 2, 3, 4].map(loadCodec)))

describe.each(CODECS)('compression $name', ({ codecId }) => {
  test('records read back as they were written', () =>
    fc.assert(
      fc.asyncProperty(arbitraryRecords, fc.integer({ min: 0, max: 2 ** 50 }), async (records, baseOffset) => {
        expect(decodeRecords(await encodeBatch(records, { codecId, baseOffset }))).toEqual(
          records.map(({ timestamp, key, value, headers }, index) => ({
            offset: baseOffset + index,
            timestamp,
            key: toBuffer(key),
            value: toBuffer(value),
            headers: headers.map(([name, data]) => [name, toBuffer(data)]),
          })),
        )
      }),
      { seed: 1, numRuns: 40 },
    ))

  test('corruption with a valid CRC yields records or a clear error', async () => {
    const samples = await fc.sample(arbitraryRecords, { seed: 2, numRuns: 10 })
    const batches = await Promise.all(samples.map((records) => encodeBatch(records, { codecId, producerId: 1 })))
    const positions = fc.oneof(fc.nat(), fc.nat(HEADER_BYTES + 24))
    const edits = fc.array(fc.tuple(positions, fc.oneof(fc.nat(255), fc.constant(255)), fc.nat(10)), {
      minLength: 1,
      maxLength: 4,
    })
    await fc.assert(
      fc.property(
        fc.constantFrom(...batches),
        edits,
        fc.oneof(fc.constant(0), fc.nat(40)),
        (intact, edits, truncatedBytes) => {
          const batch = Buffer.from(intact.subarray(0, Math.max(intact.length - truncatedBytes, HEADER_BYTES)))
          for (const [position, byte, runLength] of edits) {
            batch.fill(
              byte,
              position % batch.length,
              Math.min((position % batch.length) + 1 + (runLength > 5 ? runLength : 0), batch.length),
            )
          }
          try {
            const aborted = [{ producerId: 1, firstOffset: 0 }].slice(0, truncatedBytes % 2)
            const records = readRecords(
              filterCommittedBatches(splitBatches(origin, updateLengthAndCrc(batch)), aborted),
              1 << 20,
            )
            return records.every(({ offset }) => Number.isSafeInteger(offset))
          } catch (error) {
            if (!hasCode(error, 'CORRUPT_INPUT', 'LIMIT_EXCEEDED')) throw error
            return error.message.includes("topic 'readings', partition 3")
          }
        },
      ),
      { seed: 3, numRuns: Number(process.env.FUZZ_RUNS ?? 3000) },
    )
  })
})

test.each(CODECS.slice(1))('a $name batch that decompresses past the limit is rejected', async ({ codecId }) => {
  const batch = await encodeBatch([{ value: Buffer.alloc(20 << 20) }], { codecId })
  expect(decodeRecords(batch, 21 << 20)).toHaveLength(1)
  expect((await loadCodec(codecId)).decompress(batch.subarray(HEADER_BYTES), 1 << 20)).toBeUndefined()
  expect(() => decodeRecords(batch, 20 << 20)).toThrow(expect.objectContaining({ code: 'LIMIT_EXCEEDED' }))
})

test('any bytes give records or a clear error', async () => {
  await fc.assert(
    fc.property(fc.uint8Array({ maxLength: 200, size: 'max' }), (bytes) => {
      try {
        return decodeRecords(Buffer.from(bytes)).length === 0
      } catch (error) {
        return hasCode(error, 'CORRUPT_INPUT')
      }
    }),
    { seed: 4, numRuns: 1000 },
  )
})

test('a truncated batch is left for the next fetch', async () => {
  const [first, second] = [await encodeBatch([{ value: 'a' }]), await encodeBatch([{ value: 'b' }], { baseOffset: 1 })]
  for (let length = 0; length < second.length; length++) {
    expect(decodeRecords(Buffer.concat([first, second.subarray(0, length)]))).toHaveLength(1)
  }
})

test('any flipped bit in the checked part is refused', async () => {
  const intact = await encodeBatch([{ key: 'k', value: 'v' }])
  for (let bit = BatchField.magic * 8; bit < intact.length * 8; bit++) {
    const batch = Buffer.from(intact)
    batch[bit >> 3]! ^= 1 << (bit & 7)
    expect(() => decodeRecords(batch)).toThrow(/CRC does not match|only format 2/)
  }
})

test('a batch that compaction has emptied holds no records but keeps its offsets', async () => {
  const batch = Buffer.from((await encodeBatch([{}, {}, {}], { baseOffset: 7 })).subarray(0, HEADER_BYTES))
  batch.writeInt32BE(0, BatchField.recordCount)
  const batches = splitBatches(origin, updateLengthAndCrc(batch))
  expect(batches).toMatchObject([{ baseOffset: 7, nextOffset: 10 }])
  expect(filterCommittedBatches(batches, [])).toEqual([])
})
