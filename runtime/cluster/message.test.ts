import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { METADATA_PER_RECORD, type Batch } from '../exchange/batch.ts'
import { NO_WATERMARK, NOT_STARTED } from '../time/progress.ts'
import { decodeMessage, encodeMessages, containsRecords } from './message.ts'

function encodeBatch(batch: Batch) {
  const messages: Buffer[] = []
  encodeMessages({ input: 1, sender: 2, batch }, NOT_STARTED, (bytes) => messages.push(Buffer.from(bytes)))
  return messages
}

const metadataField = fc.oneof(fc.nat(9), fc.maxSafeInteger(), fc.double(), fc.constantFrom(NaN, Infinity, -Infinity))
const record = fc.tuple(fc.string(), fc.bigInt(), fc.array(metadataField, { minLength: 3, maxLength: 3 }))

test('a batch round-trips', async () => {
  await fc.assert(
    fc.property(fc.array(record, { maxLength: 30 }), (records) => {
      const batch = {
        keys: records.map(([key]) => key),
        values: records.map(([, value]) => value),
        recordMetadata: Float64Array.from(
          records.flatMap(([, , recordMetadata]) => recordMetadata.map((each) => each + 0)),
        ),
        origins: [{ start: 0, origin: 'in-0, offset' }],
        progress: NO_WATERMARK,
      }
      const messages = encodeBatch(batch)
      expect(messages.map(decodeMessage)).toEqual([{ input: 1, sender: 2, batch }])
      expect(containsRecords(messages[0]!)).toBe(records.length > 0)
    }),
    { seed: 3, numRuns: 300 },
  )
})

test('a large batch is split, and only the last part advances the progress', () => {
  const values = Array.from({ length: 50 }, (_, index) => String(index).repeat(30_000))
  const recordMetadata = Float64Array.from({ length: values.length * METADATA_PER_RECORD }, (_, index) => index)
  const origins = [0, 21].map((start) => ({ start, origin: `from ${start}` }))
  const messages = encodeBatch({ values, keys: [], recordMetadata, origins, progress: NO_WATERMARK })
  const parts = messages.map((bytes) => decodeMessage(bytes).batch)

  expect(Math.max(...messages.map(({ length }) => length))).toBeLessThan(1_000_000)
  expect(parts.flatMap((part) => part.values)).toEqual(values)
  expect(parts.flatMap((part) => [...part.recordMetadata])).toEqual([...recordMetadata])
  expect(parts.map(({ progress }) => progress)).toEqual([...parts.slice(1).map(() => NOT_STARTED), NO_WATERMARK])
  const getOrigin = ({ origins: runs }: Pick<Batch, 'origins'>, index: number) =>
    runs.findLast(({ start }) => start <= index)!.origin
  expect(parts.flatMap((part) => part.values.map((_, index) => getOrigin(part, index)))).toEqual(
    values.map((_, index) => getOrigin({ origins }, index)),
  )
})

test('a message is written in format 3, and one in format 2 is read', () => {
  const recordMetadata = new Float64Array(METADATA_PER_RECORD)
  const batch = { values: ['a'], keys: [], recordMetadata, origins: [], progress: NO_WATERMARK }
  const [bytes] = encodeBatch(batch)
  expect(bytes[0]).toBe(3)
  expect(decodeMessage(bytes.fill(2, 0, 1)).batch).toEqual(batch)
  expect(() => decodeMessage(bytes.fill(4, 0, 1))).toThrow('Run one version on all members')
})

test('a record that Millrace did not write is refused', () => {
  expect(() => decodeMessage(Buffer.from('hello'))).toThrow('did not write')
})
