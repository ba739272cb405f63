import { expect, test } from '@jest/globals'
import avsc from 'avsc'
import * as fc from 'fast-check'
import { createCodecs } from '../test-support/codecs.ts'
import { createAvroLanguage } from './language.ts'

const avro = (schema, options) => createCodecs(createAvroLanguage(), schema, options)
const record = (name, types) => ({
  type: 'record',
  name,
  fields: Object.entries(types).map(([field, type]) => ({ name: field, type })),
})
const [Locked, Unlocked] = ['door.Locked', 'door.Unlocked'].map((name) => record(name, { door: 'int' }))

const toBuffer = (bytes) => Buffer.from(bytes)
const byte = fc.nat(255)
const text = fc.constantFrom('', 'ON', '1.50', '$type')
const number = fc.constantFrom(0, -0, 1, 1.5, NaN, Infinity, 2 ** 40)
const model = (schema, values) => ({ schema, values })
const SCALAR_MODELS = {
  null: () => model('null', fc.constant(null)),
  boolean: () => model('boolean', fc.boolean()),
  int: () => model('int', fc.nat(2)),
  long: () => model({ type: 'long', logicalType: 'timestamp-millis' }, fc.constantFrom(0, 1, 2 ** 40)),
  float: () => model('float', number),
  double: () => model('double', number),
  string: () => model('string', text),
  bytes: () => model('bytes', fc.array(byte, { maxLength: 2 }).map(toBuffer)),
  fixed: (name) => model({ type: 'fixed', name, size: 1 }, fc.tuple(byte).map(toBuffer)),
  decimal: (name) =>
    model(
      { type: 'fixed', name, size: 1, logicalType: 'decimal', precision: 3, scale: 2 },
      fc.tuple(byte).map(toBuffer),
    ),
  enum: (name) => model({ type: 'enum', name, symbols: ['ON', 'OFF'] }, fc.constantFrom('ON', 'OFF')),
}
const KINDS = [...Object.keys(SCALAR_MODELS), 'enum', 'fixed', 'array', 'map', 'record', 'record', 'record']

/** Builds a union and an arbitrary of its values, as avsc's wrapped unions take them. */
function createUnion(nextKinds, name, depth) {
  const kinds = nextKinds().filter((kind) => depth > 0 || kind in SCALAR_MODELS)
  const branches = (kinds.length > 0 ? kinds : ['null']).map((kind, index) => {
    const ownName = `${name}_${index}`
    const { schema, values } = SCALAR_MODELS[kind]?.(ownName) ?? createContainer(kind, nextKinds, ownName, depth)
    return model(schema, kind === 'null' ? values : values.map((value) => ({ [schema.name ?? kind]: value })))
  })
  return model(
    branches.map(({ schema }) => schema),
    fc.oneof(...branches.map(({ values }) => values)),
  )
}

function createContainer(kind, nextKinds, name, depth) {
  const { schema, values } = createUnion(nextKinds, name, depth - 1)
  if (kind === 'array') return model({ type: kind, items: schema }, fc.array(values, { maxLength: 2 }))
  if (kind === 'record') return model(record(name, { a: schema }), fc.record({ a: values }))
  return model(
    { type: kind, values: schema },
    fc.dictionary(fc.constantFrom('a', 'b', '$type'), values, { maxKeys: 2 }),
  )
}

test('a copy of any union has the same bytes', async () => {
  const kindLists = fc.array(fc.shuffledSubarray(KINDS, { minLength: 1, maxLength: 7 }), { minLength: 5 })
  const property = fc.asyncProperty(kindLists, fc.nat(), async (lists, seed) => {
    let index = 0
    const { schema, values } = createUnion(() => lists[index++ % lists.length], 'T', 2)
    const reference = avsc.Type.forSchema(schema, { wrapUnions: true })
    const { decode, encode } = avro(schema)
    for (const value of await fc.sample(values, { seed, numRuns: 20 })) {
      const bytes = reference.toBuffer(value)
      expect(encode(structuredClone(decode(bytes))).toString('hex')).toBe(bytes.toString('hex'))
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 150 })
})

test('only one of several record branches has a $type', () => {
  expect(avro([Locked, Unlocked]).decode([2, 14])).toStrictEqual({ $type: 'door.Unlocked', door: 7 })
  expect(avro(['null', Unlocked]).decode([2, 14])).toStrictEqual({ door: 7 })
  expect(avro(Unlocked, { readerSchema: [Locked, Unlocked] }).decode([14])).toEqual({ $type: 'door.Unlocked', door: 7 })
  expect([...avro(Unlocked).encode({ $type: 'door.Unlocked', door: 7 })]).toEqual([14])
})

test('writing honours $type, and needs it only for a value that matches several records', () => {
  const { encode, getEncodeError } = avro([Locked, Unlocked, record('Named', { door: 'string' })])
  expect([...encode({ $type: 'Unlocked', door: 7 })]).toEqual([2, 14])
  expect([...encode({ door: '' })]).toEqual([4, 0])
  expect(getEncodeError({ door: 7 })).toBe(
    'matches both record door.Locked and record door.Unlocked. Set $type to one name',
  )
  expect(getEncodeError({ $type: 'Forced', door: 7 })).toMatch(/^the type 'Forced' matches none of record door.Locked/)
  expect(avro([Locked, record('gate.Locked', { door: 'int' })]).getEncodeError({ $type: 'Locked', door: 7 })).toMatch(
    'matches none',
  )
  expect(getEncodeError({ $type: 'Named', door: 7 })).toBe('field door: expected a string, not a number')
})

test('$branches lists only the values that would be written as another branch', () => {
  const { decode, encode } = avro(
    record('A', { level: ['int', 'long'], history: { type: 'array', items: ['int', 'double'] } }),
  )
  expect(decode([0, 2, 0])).toStrictEqual({ level: 1, history: [] })
  const value = decode([2, 2, 2, 2, ...Array(8).fill(0), 0])
  expect(value).toStrictEqual({ level: 1, history: [0], $branches: { level: 'long', 'history[0]': 'double' } })
  expect([...encode({ ...value, level: 2, history: [] })]).toEqual([2, 4, 0])
  expect([...encode({ level: 1, history: [], $branches: { level: 'string' } })]).toEqual([0, 2, 0])
  expect(avro(['int', 'long']).decode([2, 2])).toStrictEqual({ $value: 1, $branches: { $value: 'long' } })
})
