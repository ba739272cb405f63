import { expect, jest, test } from '@jest/globals'
import * as fc from 'fast-check'
import { anyText } from '../test-support/arbitraries.ts'
import { json } from './json.ts'
import { decodedStringCache } from './string-cache.ts'

const escapeVariants = [
  (record) => record,
  (record) => record.replaceAll('/', '\\/'),
  (record) => record.replaceAll('é', '\\u00e9').replaceAll('\\u0000', '\\u000A'),
]

test('decoded strings are encoded as by JSON.stringify, regardless of escapes and modifications', async () => {
  const [source, sink] = [json(), json()]
  const copy = jest.spyOn(decodedStringCache, 'copyTo')
  const texts = fc.array(anyText, { minLength: 3, maxLength: 6 })
  const property = fc.property(texts, fc.constantFrom(...escapeVariants), (strings, applyEscapes) => {
    const bytes = Buffer.from(` ${applyEscapes(JSON.stringify([...strings, 'padding'.repeat(40)]))}`)
    const read = source.decode(bytes, 1, bytes.length)
    bytes.fill(0)
    const value = [...read.toReversed(), read[0].toUpperCase(), ...read]
    expect(Buffer.from(sink.encode(value)).toString()).toBe(JSON.stringify(value))
  })
  await fc.assert(property, { seed: 1, numRuns: 1000 })
  expect(copy.mock.results.filter(({ value }) => value).length).toBeGreaterThan(2000)
})
