import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { parseJson } from '../../core/formats/json/parse.ts'
import { toRawJson } from '../../core/formats/json/to-raw-json.ts'
import { decodeValue, encodeValue } from '../../state/codec/index.ts'
import { fromTaggedJson, stringifyTaggedJson } from './tagged-json.ts'

function parse(text: string): unknown {
  const bytes = Buffer.from(text)
  return fromTaggedJson(parseJson(bytes, 0, bytes.length))
}

const storable = fc.anything({
  key: fc.oneof(fc.string(), fc.constantFrom('$date', '$bigint', '$object', '$map', '$oid', '__proto__', '7')),
  values: [
    fc.double(),
    fc.constantFrom(null, undefined, true, -0, 2 ** 53, 1e17, '\ud800', '\u2028\n', /a/g),
    fc.string({ unit: 'binary' }),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  ],
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withNullPrototype: true,
  withSparseArray: true,
  withTypedArray: true,
  maxKeys: 3,
})

test('every storable value is written on one line, and read back with the same encoding', async () => {
  await fc.assert(
    fc.property(storable, (generated) => {
      const value = decodeValue(encodeValue(generated))
      const text = stringifyTaggedJson(value)
      expect(text).not.toMatch(/[\r\n]/)
      expect(encodeValue(parse(text))).toEqual(encodeValue(value))
    }),
    { numRuns: 500, seed: 17 },
  )
})

test('plain JSON is written as it is, and other values by their tags', () => {
  const value = { a: [1.5, 'x', null], id: 5n, at: new Date(0), seen: new Map([[1, new Set([Buffer.from('a')])]]) }
  expect(stringifyTaggedJson(value)).toBe(
    '{"a":[1.5,"x",null],"id":{"$bigint":"5"},"at":{"$date":"1970-01-01T00:00:00.000Z"},' +
      '"seen":{"$map":[[1,{"$set":[{"$bytes":"YQ=="}]}]]}}',
  )
  expect(parse('{"id":{"$oid":"1"},"big":9007199254740993}')).toEqual({ id: { $oid: '1' }, big: 9007199254740993n })
})

test('a raw value is written as its JSON, in which no tag applies', () => {
  const value = [toRawJson({ $date: 'Köln' }), toRawJson([2n ** 63n, 1e21, null])]
  const text = '[{"$rawJson":{"$date":"Köln"}},{"$rawJson":[9223372036854775808,1e+21,null]}]'
  expect(stringifyTaggedJson(value)).toBe(text)
  expect(parse(text)).toStrictEqual(value)
})

test('an accumulator keeps its shared references', () => {
  const shared = { count: 1 }
  const copy = parse(stringifyTaggedJson({ first: shared, all: [shared] }, true)) as { first: object; all: object[] }
  expect(copy.all[0]).toBe(copy.first)
})

test.each(['{"$date":"01/02/2024"}', '{"$bigint":"1.5"}', '{"$bigint":""}', '{"$bytes":"a b"}', '{"$map":[[1]]}'])(
  '%s is refused',
  (text) => expect(() => parse(text)).toThrow('a tagged value must be'),
)
