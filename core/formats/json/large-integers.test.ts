import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { z } from 'zod'
import { json } from './json.ts'
import { RECORDS_BEFORE_COMPILING } from './validate.ts'

/** Decodes from between digits, which belong to other records. */
const decode = (format, text) => format.decode(Buffer.from(`11${text}11`), 2, 2 + Buffer.byteLength(text))
const encode = (value) => Buffer.from(json().encode(value)).toString()

const integer = fc.oneof(
  fc.bigInt(-(2n ** 130n), 2n ** 130n),
  fc.bigInt(-(2n ** 63n), 2n ** 64n),
  fc.bigInt(2n ** 53n - 2n, 2n ** 53n + 2n),
  fc.bigInt(-(2n ** 53n) - 2n, -(2n ** 53n) + 2n),
)

test.each([
  ['the whole record', (id) => id],
  ['a field', (id, padding) => ({ padding, id })],
  ['an array', (id, padding) => [padding, id, id]],
  ['a dictionary', (id, padding) => ({ padding, byId: { 7: id } })],
  ['a __proto__ field', (id, padding) => ({ padding, ['__proto__']: { id } })],
  ['a record over 16 KiB', (id, padding) => ({ padding: padding.padEnd(17_000), id })],
])('copies an integer of any size in %s, before and after the reader is compiled', async (_, createRecord) => {
  const [exact, rounding] = [json(), json(undefined, { largeIntegers: 'round' })]
  const property = fc.property(integer, fc.stringMatching(/^[a1.]{0,20}$/), (id, padding) => {
    const record = createRecord(Number.isSafeInteger(Number(id)) ? Number(id) : id, padding)
    const text = encode(record)
    expect(text).toContain(String(id))
    expect(decode(exact, text)).toEqual(record)
    expect(encode(decode(exact, text))).toBe(text)
    expect(decode(rounding, text)).toEqual(JSON.parse(text))
  })
  await fc.assert(property, { seed: 1, numRuns: 400 })
})

test('reads fractions, exponents and digits in strings as JSON.parse does', () => {
  const text = '[12345678901234567890.5,12345678901234567890e0,1e21,0.30000000000000004," 12345678901234567890 "]'
  const format = json()
  for (let count = 0; count < 300; count++) expect(decode(format, text)).toEqual(JSON.parse(text))
})

test('limits an integer to 10,000 digits', () => {
  expect(decode(json(), '9'.repeat(10_000))).toBe(10n ** 10_000n - 1n)
  expect(() => decode(json(), '9'.repeat(10_001))).toThrow('an integer has 10001 digits, and the limit is 10000')
})

test('a schema gets the exact integer, before and after it is compiled', () => {
  const large = '{"id":1234567890123456789}'
  const numbers = json(z.object({ id: z.number() }))
  const rounded = json(z.object({ id: z.number() }), { largeIntegers: 'round' })
  const bigints = json(z.object({ id: z.coerce.bigint() }))
  for (const recordCount of [0, RECORDS_BEFORE_COMPILING]) {
    for (const format of [numbers, rounded, bigints]) {
      for (let count = 0; count < recordCount; count++) decode(format, '{"id":7}')
    }
    expect(() => decode(numbers, large)).toThrow(/^field id: .*received bigint.*largeIntegers: 'round'/)
    expect(decode(rounded, large)).toEqual(JSON.parse(large))
    expect([decode(bigints, large), decode(bigints, '{"id":7}')]).toEqual([{ id: 1234567890123456789n }, { id: 7n }])
  }
})

test('rejects an unknown option or value', () => {
  expect(() => json(z.number(), { largeInts: 'round' })).toThrow("no option 'largeInts'")
  expect(() => json(z.number(), { largeIntegers: 'string' })).toThrow("must be one of 'bigint', 'round'")
})
