import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { inspect } from 'node:util'
import { toRawJson } from '../../core/formats/json/to-raw-json.ts'
import { failure } from '../test-support/failure.ts'
import { Copier, copyValue, decodeValue, encodeValue, copyDetached } from './index.ts'

const roundTrip = (value) => decodeValue(encodeValue(value))
const copier = new Copier()
const ROUND_TRIPS = [
  ['copyValue', copyValue],
  ['copyDetached', copyDetached],
  ['Copier.copy', (value) => copier.copy(value)],
  ['Copier.copyDetached', (value) => copier.copyDetached(value)],
  ['encoding', roundTrip],
]

// Shows prototypes, holes, order and -0, some of which equality checks ignore.
const show = (value) => inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null })

const codeUnit = fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code))
const anything = fc.anything({
  key: fc.oneof(fc.constantFrom('a', 'b', '0', '__proto__', 'constructor', '"}; //\u2028'), fc.string()),
  stringUnit: fc.oneof(codeUnit, fc.constant('a')),
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withNullPrototype: true,
  withSparseArray: false,
  withTypedArray: true,
})

function nested(depth) {
  let value = 1
  for (let level = 0; level < depth; level++) value = { value }
  return value
}

describe.each(ROUND_TRIPS)('%s', (_, copy) => {
  test('round-trips raw JSON', () => {
    const value = { id: 1, note: toRawJson('Größe 💧'), list: [toRawJson({ id: 2n ** 63n, text: 'x'.repeat(200) })] }
    for (let count = 0; count < 300; count++) expect(copy(value)).toStrictEqual(value)
  })

  test('round-trips any storable value', async () => {
    await fc.assert(
      fc.property(anything, (value) => show(copy(value)) === show(value)),
      { seed: 1, numRuns: 1000 },
    )
  })

  test.each([
    [[-0, NaN, -Infinity, 2 ** 31, -(2 ** 31), 2 ** 53, 127, 128, -1, 0.1]],
    [['', 'x'.repeat(31), 'x'.repeat(32), '\ud800', 'é😀', '\ufeffa']],
    [[new Date(NaN), /a\/b/giu, 2n ** 200n, -1n]],
    [[Buffer.from('abc').subarray(1), new DataView(new ArrayBuffer(3)), new ArrayBuffer(2), new BigInt64Array([-1n])]],
    [Object.assign([], { 1: undefined, length: 3 })],
    [Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`field${index}`, index]))],
    [nested(1000)],
  ])('keeps edge case %#', (value) => {
    expect(show(copy(value))).toBe(show(value))
  })

  test('gives the same result for a shape before and after compiling it', () => {
    const record = JSON.parse('{"__proto__":{"x":1},"a\\"b\\n":[2],"7":null,"${x}":"*/"}')
    for (let use = 0; use < 500; use++) expect(show(copy(record))).toBe(show(record))
  })

  test('handles more shapes than it caches', () => {
    const records = Array.from({ length: 20_000 }, (_, index) => [{ [`name${index}`]: index }, { id: index }])
    expect(JSON.stringify(copy(records))).toBe(JSON.stringify(records))
  })

  test('shares no memory with the original', () => {
    const original = { list: [{ n: 1 }], bytes: Buffer.from([1]), map: new Map([['k', [1]]]) }
    const copied = copy(original)
    original.list[0].n = original.bytes[0] = original.map.get('k')[0] = 2
    expect(copied).toEqual({ list: [{ n: 1 }], bytes: Buffer.from([1]), map: new Map([['k', [1]]]) })
  })

  const cyclic = { child: {} }
  cyclic.child.parent = cyclic
  test.each([
    [{ a: [1, new (class Point {})()] }, /value\.a\[1\] is an instance of Point/],
    [new (class Counts extends Map {})(), /value is an instance of Counts/],
    [{ 'on click': () => 1 }, /value\["on click"\] is a function/],
    [new Map([[1, Symbol()]]), /value\.values\(\)\[0\] is a symbol/],
    [cyclic, /value\.child\.parent refers to an object that contains it/],
    [nested(1001), /nested more than 1000 deep/],
  ])('reports the path of unstorable value %#', (value, message) => {
    expect(() => copy(value)).toThrow(failure('UNSTORABLE_VALUE', message))
  })
})

test('the stored encoding does not change', () => {
  const value = [{ id: 'a', n: 300 }, { id: 'é', n: -1.5 }, null, true, 5n]
  expect(encodeValue(value).toString('hex')).toBe(
    '0a05' + '0c05226964216e216104ac02' + '0d000802c3a906000000000000f8bf' + '01' + '03' + '072135',
  )
})

test('an encoded value owns its memory', () => {
  const bytes = encodeValue('short')
  expect([bytes.byteOffset, bytes.buffer.byteLength]).toEqual([0, bytes.length])
})

test('truncated input is rejected', () => {
  const bytes = encodeValue([{ id: 'sensor', offset: new Date(1) }, new Set([1.5])])
  for (let end = 0; end < bytes.length; end++)
    expect(() => decodeValue(bytes.subarray(0, end))).toThrow(/Unexpected end of buffer/)
})

test('a Copier with a cached shape matches copyValue for values of a similar shape', async () => {
  const usual = { id: 's', ts: 1, tags: ['a'] }
  const field = fc.tuple(fc.constantFrom('id', 'ts', 'tags', 'more'), fc.oneof(anything, fc.constant(Symbol('s'))))
  const prototype = fc.constantFrom(Object.prototype, Object.prototype, null, class Reading {}.prototype)
  const outcome = (copy) => {
    try {
      return show(copy())
    } catch (error) {
      return error.message
    }
  }
  for (let use = 0; use < 500; use++) copier.copy(usual)
  const property = fc.property(
    fc.subarray(Object.entries(usual)),
    fc.array(field, { maxLength: 2 }),
    prototype,
    (kept, added, of) => {
      const value = Object.assign(Object.create(of), Object.fromEntries([...kept, ...added]))
      expect(copier.copy(usual).tags).not.toBe(usual.tags)
      expect(outcome(() => copier.copy(value))).toBe(outcome(() => copyValue(value)))
    },
  )
  await fc.assert(property, { seed: 2, numRuns: 1000 })
})
