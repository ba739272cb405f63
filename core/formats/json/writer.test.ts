import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { anyJson, anyNumber, anyText, fieldName } from '../test-support/arbitraries.ts'
import { stringifyJson } from './stringify.ts'
import { JsonWriter, OBJECTS_BEFORE_COMPILING } from './writer.ts'

test.each([
  ['values', anyJson],
  ['strings', anyText],
  ['numbers', anyNumber],
])('writes %s as JSON.stringify does, and never overwrites a result', async (_, arbitrary) => {
  const writer = new JsonWriter()
  const values = await fc.sample(arbitrary, { seed: 1, numRuns: 2000 })
  const written = values.map((value) => writer.write(value))
  expect(written.map((bytes) => Buffer.from(bytes).toString())).toEqual(values.map((value) => JSON.stringify(value)))
  expect(written.filter((bytes) => typeof bytes === 'string').length).toBeLessThan(values.length / 5)
})

test('writeToSharedBuffer returns the same bytes as write, and does not overwrite results of write', async () => {
  const writer = new JsonWriter()
  const values = await fc.sample(fc.oneof(anyJson, anyText), { seed: 2, numRuns: 3000 })
  values.splice(1500, 0, 'x'.repeat(200_000))
  const written = values.map((value, index) =>
    index % 50 === 1 ? writer.write(value) : Buffer.from(writer.writeToSharedBuffer(value)),
  )
  expect(written.map((bytes) => Buffer.from(bytes).toString())).toEqual(values.map((value) => JSON.stringify(value)))
})

test('writes large records, deep ones and dictionaries', () => {
  const writer = new JsonWriter()
  const dictionary = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`key${index}`, index]))
  const deep = JSON.parse('['.repeat(100) + ']'.repeat(100))
  for (const value of [{ a: 1, text: 'é\n\0'.repeat(100_000) }, Array(100_000).fill('x'), dictionary, deep]) {
    expect(Buffer.from(writer.write(value)).toString()).toBe(JSON.stringify(value))
  }
})

/** Returns the text that `write` gives, or the message of its error. */
function getOutcome(write: () => Uint8Array | string) {
  try {
    return Buffer.from(write()).toString()
  } catch (error) {
    return (error as Error).message
  }
}

test('compiled writers give the result of stringifyJson for any value in any field', async () => {
  const unusual = fc.constantFrom(
    undefined,
    NaN,
    -Infinity,
    -0,
    5n,
    new Date(0),
    () => 1,
    'x'.repeat(26),
    'x'.repeat(27),
  )
  const anyField = fc.oneof(anyNumber, anyNumber, anyText, anyJson, unusual)
  const anyFields = fc.uniqueArray(fc.tuple(fieldName, anyField, fc.constantFrom(1, 'a', null)), {
    selector: ([name]) => name,
    maxLength: 5,
  })
  const property = fc.property(anyFields, fc.boolean(), (fields, isNested) => {
    const wrap = (object) => (isNested ? { items: [object, object], last: 1 } : object)
    const sample = Object.fromEntries(fields.map(([name, , value]) => [name, value]))
    const writer = new JsonWriter()
    for (let index = 0; index < OBJECTS_BEFORE_COMPILING; index++) writer.write(wrap(sample))
    const others = [
      ...fields.map(([name, value]) => ({ ...sample, [name]: value })),
      Object.fromEntries(fields),
      Object.fromEntries(fields.toReversed()),
      Object.fromEntries(fields.slice(0, -1)),
      { ...sample, extra: 1 },
      Object.create(sample),
      Object.defineProperty({ ...sample }, 'toJSON', { value: () => 'converted', enumerable: false }),
    ]
    for (const value of others.map(wrap))
      expect(getOutcome(() => writer.write(value))).toBe(getOutcome(() => stringifyJson(value)))
  })
  await fc.assert(property, { seed: 1, numRuns: 200 })
})

test('writes the integers around each power of ten', () => {
  const integers = Array.from({ length: 18 }, (_, power) => [-1, 0, 1].map((step) => 10 ** power + step)).flat()
  const values = [...integers, 2 ** 31 - 1, 2 ** 31].flatMap((integer) => [integer, -integer, integer / 1000])
  expect(Buffer.from(new JsonWriter().write(values)).toString()).toBe(JSON.stringify(values))
})
