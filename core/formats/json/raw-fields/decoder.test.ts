import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { z } from 'zod'
import { anyJson, anyNumber, anyText } from '../../test-support/arbitraries.ts'
import { compileReader } from '../compile-reader.ts'
import { compileSchema } from '../compile-schema.ts'
import { json } from '../json.ts'
import { parseJson } from '../parse.ts'
import { RawJson } from '../raw-json.ts'
import { Scanner } from '../scanner.ts'
import { Shape } from '../shape.ts'
import { stringifyJson } from '../stringify.ts'
import { toRawJson } from '../to-raw-json.ts'
import { findRawFields } from './zod-plan.ts'

const REJECTED = 'rejected'
const raw = (schema) => schema.transform(toRawJson)

/** Shows which parts of the result are raw, and their exact bytes. */
function getOutcome(decode) {
  try {
    return JSON.stringify(decode(), function (name, value) {
      if (this[name] instanceof RawJson) return `raw ${this[name].latin1}`
      return typeof value === 'bigint' ? `${value}n` : value
    })
  } catch {
    return REJECTED
  }
}

/** Returns a function that decodes as a format does once both its reader and its schema are compiled. */
function createOptimizedDecoder(schema, samples, counts = { raw: 0, decoded: 0 }) {
  const rawFields = findRawFields(schema)
  if (!rawFields) return undefined
  const [shape, scanner] = [new Shape(rawFields.plan), new Scanner()]
  for (const sample of samples) shape.widen(JSON.parse(stringifyJson(sample)))
  const reader = { shape, read: compileReader(shape, scanner) }
  const compiled = compileSchema(rawFields.schema)
  return (record) => {
    const bytes = Buffer.concat([Buffer.from('["'), record, Buffer.from('1"]}')])
    const value = reader.read(bytes, 2, bytes.length - 4)
    const isRegular = scanner.fallbackCount === 0 && !scanner.hasIrregularValue
    counts[isRegular ? 'raw' : 'decoded']++
    return compiled ? compiled.parse(value, isRegular ? reader : undefined) : z.parse(rawFields.schema, value)
  }
}

const getPlainOutcome = (schema, record) => getOutcome(() => schema.parse(parseJson(record, 0, record.length)))

const shortText = fc.oneof(fc.constantFrom('', 'a', ' a ', 'Größe 💧', 'a@b.example', '"\n/\u0001\ud800'), anyText)
const anyScalar = fc.oneof(shortText, anyNumber, fc.boolean(), fc.constantFrom(null, 7, 2n ** 63n))
const mostly = (common, other) => fc.oneof({ arbitrary: common, weight: 15 }, other)
const LEAVES = [
  [z.string(), shortText],
  [z.number(), anyNumber],
  [z.boolean(), fc.boolean()],
  [z.null(), fc.constant(null)],
  [z.unknown(), anyJson],
  [z.int().positive(), fc.nat()],
  [z.string().min(2), shortText],
  [z.enum(['a', 'Größe 💧']), fc.constantFrom('a', 'Größe 💧')],
  [z.union([z.string(), z.number()]), anyScalar],
  [z.string().trim(), shortText],
  [z.number().default(3), anyNumber],
]

/** Schemas with values that are mostly valid. Those of `leaf` are combined in every way that a plan or a check knows. */
function createModels(leaf) {
  return fc.letrec((tie) => ({
    model: fc.oneof({ maxDepth: 2 }, leaf, tie('wrapped'), tie('array'), tie('record'), tie('object'), tie('union')),
    wrapped: fc
      .tuple(tie('model'), fc.constantFrom('optional', 'nullable', 'readonly'))
      .map(([[schema, values], wrapper]) => [schema[wrapper](), fc.oneof(values, values, fc.constant(null))]),
    array: tie('model').map(([schema, values]) => [z.array(schema), fc.array(values, { maxLength: 3 })]),
    record: tie('model').map(([schema, values]) => [
      z.record(z.string(), schema),
      fc.dictionary(fc.constantFrom('a', 'é', 'b', '1', '__proto__'), values, { maxKeys: 2 }),
    ]),
    object: fc
      .tuple(tie('model'), tie('model'), fc.constantFrom(z.object, z.strictObject, z.looseObject), fc.boolean())
      .map(([a, b, object, isOptional]) => [
        object({ a: isOptional ? a[0].optional() : a[0], b: b[0] }),
        fc
          .tuple(a[1], b[1])
          .chain(([a, b]) => mostly(fc.constant({ a, b }), fc.constantFrom({ b, a }, { a }, { b }, { a, b, c: 1 }))),
      ]),
    union: fc
      .tuple(tie('model'), tie('model'), fc.constantFrom('a', 'b'), fc.constantFrom(z.object, z.looseObject))
      .map(([a, b, name, object]) => [
        z.discriminatedUnion('type', [
          z.object({ type: z.literal(1), a: a[0] }),
          object({ type: z.literal(2), [name]: b[0] }),
        ]),
        fc.oneof(
          a[1].map((a) => ({ type: 1, a })),
          fc.tuple(a[1], b[1]).map(([a, b]) => ({ type: 2, a, [name]: b })),
        ),
      ]),
  })).model
}

const plainLeaf = fc.constantFrom(...LEAVES).map(([schema, values]) => [schema, mostly(values, anyScalar)])
const rawLeaf = createModels(plainLeaf).map(([schema, values]) => [raw(schema), values])
const models = createModels(fc.oneof({ arbitrary: rawLeaf, weight: 3 }, plainLeaf))

const escapeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0').toUpperCase()}`
const NOTATIONS = [
  (text) => text,
  (text) => text.replaceAll(/"(?:[^"\\]|\\.)*"|([,:[\]{}])/gs, (token, mark) => (mark ? ` \r\n${mark}\t` : token)),
  (text) => text.replaceAll(/[^\0-~]/g, escapeUnit).replaceAll('/', '\\/'),
]

test('a record with raw fields gives the result of parsing and validating it, in any notation and when corrupted', async () => {
  const counts = { raw: 0, decoded: 0 }
  const byte = fc.oneof(fc.constantFrom(...Buffer.from('{}[]",:\\u0-.e \n')), fc.nat(255))
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.array(byte, { maxLength: 2 })), { minLength: 10 })
  const cases = models.chain(([schema, values]) =>
    fc.tuple(fc.constant(schema), fc.array(values, { minLength: 2, maxLength: 4 }), edits),
  )
  const property = fc.property(cases, ([schema, values, edits]) => {
    const decode = createOptimizedDecoder(schema, values, counts)
    for (const text of decode ? values.map(stringifyJson) : []) {
      expect(getOutcome(() => decode(Buffer.from(text)))).toBe(getPlainOutcome(schema, Buffer.from(text)))
      const original = [...Buffer.from(text)]
      const corrupted = edits.map(([offset, count, added]) => original.toSpliced(offset % text.length, count, ...added))
      for (const record of [...NOTATIONS.map((rewrite) => rewrite(text)), ...corrupted].map((it) => Buffer.from(it))) {
        // A rejected record is decoded again on the plain path.
        const outcome = getOutcome(() => decode(record))
        if (outcome !== REJECTED) expect(outcome).toBe(getPlainOutcome(schema, record))
      }
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 200 })
  expect(counts.raw).toBeGreaterThan(500)
  expect(counts.decoded).toBeGreaterThan(50)
})

test('a raw number has the text that json() writes for its value', async () => {
  const literal = fc.oneof(
    anyNumber.map(String),
    fc.stringMatching(/^-?(0|\d{1,17})(\.0{0,8}\d{0,9})?([eE][+-]?\d{0,3})?$/),
    fc.string({ unit: fc.constantFrom(...Array.from('-+.e0019')) }),
  )
  for (const schema of [raw(z.number()), raw(z.unknown())]) {
    const decode = createOptimizedDecoder(schema, [0])
    const property = fc.property(literal, (text) => {
      const record = Buffer.from(text)
      expect(getOutcome(() => decode(record))).toBe(getPlainOutcome(schema, record))
    })
    await fc.assert(property, { seed: 1, numRuns: 2000 })
  }
})

test.each([
  '{"a":1,"b":2,"a":3}',
  '{"a":1,"\\u0061":2}',
  '{"b":1,"2":2,"1":3}',
  '{"b":1,"\\u0031":2}',
  '{"__proto__":1}',
  '{"a":{"a":1},"b":{"a":2}}',
  JSON.stringify(Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`name${index}`, index]))),
  `{"a":${'['.repeat(100)}${']'.repeat(100)}}`,
])('a raw dictionary has the fields of the parsed one: %#', (text) => {
  for (const schema of [raw(z.unknown()), raw(z.record(z.string(), z.any()))]) {
    const record = Buffer.from(text)
    expect(getOutcome(() => createOptimizedDecoder(schema, [{}])(record))).toBe(getPlainOutcome(schema, record))
  }
})

const Customer = z.object({ name: z.string(), email: z.email().optional() })
const Order = z.object({ id: z.int(), customer: raw(Customer), notes: z.array(raw(z.string())) })

function createWarmFormat(sample) {
  const format = json(Order)
  const decode = (text) => format.decode(Buffer.from(text), 0, Buffer.byteLength(text))
  for (let count = 0; count < 300; count++) format.encode(decode(JSON.stringify(sample)))
  return { format, decode }
}

test.each([10, 20_000])(
  'copies raw fields of %i characters to the output, also after the input is overwritten',
  (length) => {
    const order = { id: 1, customer: { name: 'Größe' }, notes: ['é'.repeat(length), ...Array(70).fill('a "note"\n')] }
    const { format, decode } = createWarmFormat(order)
    const expected = JSON.stringify(order)
    const input = Buffer.from(expected)
    const decoded = format.decode(input, 0, input.length)
    input.fill(0)
    expect(Buffer.from(format.encode(decoded)).toString()).toBe(expected)
    decode('{"id":2,"customer":{"name":"other"},"notes":["other"]}')
    expect(Buffer.from(format.encode(decoded)).toString()).toBe(expected)
    expect(decode(JSON.stringify(order, null, 2))).toEqual(decoded)
  },
)

test('a bad raw field is reported as it is without the transform', () => {
  const { decode } = createWarmFormat({ id: 1, customer: { name: 'a' }, notes: ['a'] })
  expect(() => decode('{"id":1,"customer":{"name":2},"notes":[]}')).toThrow(
    'field customer.name: Invalid input: expected string, received number',
  )
  expect(() => decode('{"id":1,"customer":{"name":"a","email":"b"},"notes":[]}')).toThrow('field customer.email')
  expect(() => decode('{"id":1,"customer":{"latin1":"1"},"notes":[]}')).toThrow('field customer.name')
  expect(() => decode('{"id":1,"notes":[]}')).toThrow('field customer')
  expect(() => decode(Buffer.from('{"id":1,"customer":{"name":"\xff"},"notes":[]}', 'latin1'))).toThrow('UTF-8')
})

test('finds raw fields beside a recursion and before a transform, and keeps a default that is a function', () => {
  let callCount = 0
  const Tree = z.object({
    get children() {
      return z.array(Tree)
    },
    label: raw(z.string()).default(() => toRawJson(String(++callCount))),
  })
  const { plan, schema } = findRawFields(Tree.transform(({ label }) => label.parse()))
  expect([...plan.fields.keys()]).toEqual(['label'])
  expect([schema.parse({ children: [] }), schema.parse({ children: [] })]).toEqual(['1', '2'])
})
