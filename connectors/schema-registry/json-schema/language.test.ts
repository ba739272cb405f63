import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { createCodecs } from '../test-support/codecs.ts'
import { createJsonSchemaLanguage } from './language.ts'

const jsonSchema = (schema, options) => createCodecs(createJsonSchemaLanguage(), schema, options)

const Reading = {
  type: 'object',
  'connect.index': 1,
  properties: { at: { type: 'string', format: 'date-time' }, levels: { type: 'array', items: { $ref: 'level.json' } } },
  required: ['at'],
  additionalProperties: false,
}
const imports = { 'level.json': '{"type":"integer"}' }

test.each([
  'http://json-schema.org/draft-07/schema#',
  'https://json-schema.org/draft/2019-09/schema',
  'https://json-schema.org/draft/2020-12/schema',
])('validates decoded and encoded records under %s', ($schema) => {
  const { roundTrip, getEncodeError, decode } = jsonSchema({ $schema, ...Reading }, { imports })
  expect(roundTrip({ at: new Date(0), levels: [1] })).toEqual({ at: '1970-01-01T00:00:00.000Z', levels: [1] })
  expect(getEncodeError({ at: '', levels: [1, 1.5] })).toBe('field levels[1]: must be integer')
  expect(getEncodeError({ at: '', extra: 1 })).toBe('field extra: not in the schema')
  expect(() => decode(Buffer.from('{}'))).toThrow("required property 'at'")
})

test('reads with a reader schema', () => {
  expect(() => jsonSchema({}, { readerSchema: { type: 'string' } }).roundTrip(1)).toThrow('must be string')
})

test('keeps 64-bit integers exact, and does not convert digits in strings and fractions', async () => {
  const { roundTrip, encode } = jsonSchema({ items: { type: ['string', 'number'] } })
  const large = fc.oneof(fc.bigInt(2n ** 53n, 2n ** 64n), fc.bigInt(-(2n ** 63n), -(2n ** 53n)))
  const item = fc.oneof(
    large,
    large.map((value) => `"${value}\\`),
    fc.maxSafeInteger(),
    fc.constant(0.1 + 0.2),
  )
  const property = fc.property(fc.array(item, { maxLength: 3 }), (items) => {
    expect(roundTrip(items)).toEqual(items)
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
  expect(String(encode([2n ** 63n - 1n]))).toBe('[9223372036854775807]')
})

test('validates multiples in decimal', async () => {
  const { roundTrip, getEncodeError } = jsonSchema({ multipleOf: 0.01 })
  const price = fc.integer({ min: -1e12, max: 1e12 }).map((cents) => cents / 100)
  await fc.assert(
    fc.property(price, (value) => roundTrip(value) === value),
    { seed: 2, numRuns: 1000 },
  )
  expect([getEncodeError(19.995), getEncodeError(1_000_000.001)]).toEqual(Array(2).fill('must be multiple of 0.01'))
  expect(jsonSchema({ multipleOf: 2 }).getEncodeError(2 ** 52 + 1)).toBe('must be multiple of 2')
})

test('accepts patterns with unnecessary escapes, and those that need Unicode', () => {
  const { roundTrip, getEncodeError } = jsonSchema({ items: [{ pattern: '^\\w\\_\\-\\@$' }, { pattern: '^\\p{L}$' }] })
  expect(roundTrip(['a_-@', 'é'])).toEqual(['a_-@', 'é'])
  expect(getEncodeError(['a'])).toMatch('must match pattern')
})

test('accepts draft 4', () => {
  const { roundTrip, getEncodeError } = jsonSchema({
    $schema: 'http://json-schema.org/draft-04/schema#',
    id: 'level',
    minimum: 0,
    exclusiveMinimum: true,
    maximum: 9,
    exclusiveMaximum: false,
  })
  expect([getEncodeError(0), roundTrip(9), getEncodeError(10)]).toEqual(['must be > 0', 9, 'must be <= 9'])
})

test('validates multiples and duplicates by the exact value of a large integer', () => {
  const { roundTrip, getEncodeError } = jsonSchema({
    uniqueItems: true,
    items: { properties: { even: { multipleOf: 2 } } },
  })
  const id = 1234567890123456789n
  expect(roundTrip([{ id }, { id: id + 1n }])).toEqual([{ id }, { id: id + 1n }])
  expect(
    getEncodeError([
      { id, a: 1 },
      { a: 1, id },
    ]),
  ).toMatch('duplicate items')
  expect(getEncodeError([{ even: id }])).toBe('field [0].even: must be multiple of 2')
})

test.each([
  ['http://json-schema.org/draft-04/schema#', 'abc'],
  ['http://json-schema.org/draft-07/schema#', 'abc'],
  [undefined, 'abc'],
  ['https://json-schema.org/draft/2020-12/schema', 'field a: must be integer'],
])('the keywords beside $ref follow %s', ($schema, expected) => {
  const a = { $ref: '#/definitions/text', type: 'integer', maxLength: 1 }
  const { getEncodeError } = jsonSchema({ $schema, properties: { a }, definitions: { text: { type: 'string' } } })
  expect(String(getEncodeError({ a: 'abc' }))).toContain(expected)
  expect(getEncodeError({ a: 1 })).toBe('field a: must be string')
})

test('resolves a draft 4 id, and preserves properties and constants that have the names of keywords', () => {
  const { roundTrip, getEncodeError } = jsonSchema({
    $schema: 'http://json-schema.org/draft-04/schema#',
    properties: {
      id: { id: 'urn:example:Id', type: 'integer', required: true },
      parent: { $ref: 'urn:example:Id' },
      nullable: { enum: [{ id: 'a', exclusiveMinimum: true }] },
    },
  })
  const value = { id: 1, parent: 2, nullable: { id: 'a', exclusiveMinimum: true } }
  expect(roundTrip(value)).toEqual(value)
  expect(getEncodeError({ parent: 'a' })).toBe('field parent: must be integer')
})

test('accepts what Kafka Connect writes for decimals, NaN and unions', () => {
  const typed = (type, connectType) => ({ type, 'connect.type': connectType })
  const { roundTrip, getEncodeError } = jsonSchema({
    items: [
      { oneOf: [{ type: 'null' }, typed('number', 'bytes')] },
      typed('number', 'float64'),
      { oneOf: [typed('integer', 'int32'), typed('integer', 'int64')] },
    ],
  })
  expect(roundTrip(['BNI=', 'NaN', 1])).toEqual(['BNI=', 'NaN', 1])
  expect(getEncodeError([null, true])).toMatch('field [1]: must be number')
})

test.each([
  { $ref: 'https://example.com/missing.json' },
  { type: 'any' },
  { pattern: '(?i)a++' },
  { pattern: '\\Aa\\z' },
  { definitions: { a: { $id: 'urn:a', type: 'string' }, b: { $id: 'urn:a' } } },
])('a schema that does not compile, %j, is skipped in the registry and rejected as the schema option', (source) => {
  const schema = { text: JSON.stringify(source), imports: new Map(), isFromRegistry: true }
  const language = createJsonSchemaLanguage()
  expect(language.createDecoder(schema, undefined)(Buffer.from('"a"'), 0, 3)).toBe('a')
  expect(String(language.createEncoder(schema).encode('a'))).toBe('"a"')
  expect(() => jsonSchema(source)).toThrow(/reference|type|regular expression/)
})

test('finds a reference by its name in a schema that has an $id', () => {
  const { getEncodeError } = jsonSchema({ $id: 'https://example.com/schemas/reading.json', ...Reading }, { imports })
  expect(getEncodeError({ at: '', levels: [1.5] })).toBe('field levels[0]: must be integer')
})
