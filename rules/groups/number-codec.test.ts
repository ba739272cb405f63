import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { NumberReader, NumberWriter } from './number-codec.ts'

const BOUNDARIES = [0, 2 ** 14, 2 ** 29, 2 ** 31, 2 ** 32, 2 ** 53].flatMap((power) => [power, -power])
const number = fc.oneof(
  fc.double(),
  fc.tuple(fc.constantFrom(...BOUNDARIES), fc.integer({ min: -2, max: 2 })).map(([power, offset]) => power + offset),
  fc.constantFrom(-0, 0.1, 1.1, NaN, Infinity, -Infinity),
)

test('any rows of numbers are read back exactly', async () => {
  const writer = new NumberWriter()
  await fc.assert(
    fc.property(
      fc.array(number, { maxLength: 600, size: 'max' }),
      fc.integer({ min: 1, max: 3 }),
      (list, rowLength) => {
        writer.writeRows(list, 0, list.length, rowLength)
        const decoded = list.map(() => 0)
        new NumberReader(writer.takeBytes()).readRows(decoded, 0, list.length, rowLength)
        expect([...decoded]).toEqual(list)
      },
    ),
    { seed: 1, numRuns: 200 },
  )
})

test('a timestamp that is close to the one before it takes two bytes', () => {
  const writer = new NumberWriter()
  writer.writeRows([1_700_000_000_000, 1_700_000_001_000, 1_700_000_000_500], 0, 3, 1)
  expect(writer.takeBytes()).toHaveLength(9 + 2 + 2)
})
