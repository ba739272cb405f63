import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { parseKeyCandidates } from './typed-keys.ts'

test.each([
  ['a', ['a']],
  ['1', ['1', 1, 1n]],
  ['1n', ['1n', 1n]],
  ["'1'", ["'1'", '1']],
  ['-2.5', ['-2.5', -2.5]],
  ['007', ['007']],
  ['', ['']],
  ['9007199254740993', ['9007199254740993', 9007199254740993n]],
])('%j may mean these keys', (text, keys) => {
  expect(parseKeyCandidates(text)).toEqual(keys)
})

test('any key is found by its plain text and its type', async () => {
  const numbers = fc.double({ noNaN: true }).map((number) => number + 0)
  const isFound = (key) => parseKeyCandidates(String(key), typeof key).includes(key)
  await fc.assert(fc.property(fc.oneof(fc.string(), numbers, fc.bigInt()), isFound), { seed: 1 })
})

test('a type that the text cannot have is refused', () => {
  expect(() => parseKeyCandidates('a', 'number')).toThrow('The key a is not a number')
})
