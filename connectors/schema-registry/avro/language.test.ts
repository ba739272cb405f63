import { describe, expect, test } from '@jest/globals'
import avsc from 'avsc'
import * as fc from 'fast-check'
import { createCodecs } from '../test-support/codecs.ts'
import { createAvroLanguage } from './language.ts'

const avro = (schema, options) =>
  createCodecs(createAvroLanguage(), typeof schema === 'string' ? { type: schema } : schema, options)
const record = (name, fields, more) => ({ type: 'record', name, fields, ...more })
const text = fc.string({ unit: 'binary', maxLength: 30 })

const Everything = record('test.Everything', [
  { name: 'flag', type: 'boolean' },
  { name: 'int', type: 'int' },
  { name: 'long', type: 'long' },
  { name: 'float', type: 'float' },
  { name: 'double', type: 'double' },
  { name: 'text', type: ['null', 'string'] },
  { name: 'bytes', type: 'bytes' },
  { name: 'pair', type: { type: 'fixed', name: 'Pair', size: 2 } },
  { name: 'state', type: { type: 'enum', name: 'State', symbols: ['ON', 'OFF'] } },
  { name: 'counts', type: { type: 'map', values: 'int' } },
  { name: 'children', type: { type: 'array', items: 'Everything' } },
])

const createBufferArbitrary = (limits) => fc.uint8Array(limits).map((bytes) => Buffer.from(bytes))
const everything = (depth) =>
  fc.record(
    {
      flag: fc.boolean(),
      int: fc.integer(),
      long: fc.oneof(fc.integer(), fc.integer({ min: -(2 ** 51), max: 2 ** 51 })),
      float: fc.float({ noNaN: true }),
      double: fc.double({ noNaN: true }),
      text: fc.option(text),
      bytes: createBufferArbitrary(),
      pair: createBufferArbitrary({ minLength: 2, maxLength: 2 }),
      state: fc.constantFrom('ON', 'OFF'),
      counts: fc.dictionary(text, fc.integer(), { maxKeys: 2, noNullPrototype: true }),
      children: depth === 0 ? fc.constant([]) : fc.array(everything(depth - 1), { maxLength: 2 }),
    },
    { noNullPrototype: true },
  )

test('writes the bytes that avsc does, and reads them back as plain objects', async () => {
  const [ours, theirs] = [avro(Everything), avsc.Type.forSchema(Everything)]
  const property = fc.property(everything(2), (value) => {
    expect(ours.encode(value)).toEqual(theirs.toBuffer(value))
    expect(ours.roundTrip(value)).toStrictEqual(value)
  })
  await fc.assert(property, { seed: 1, numRuns: 200 })
})

test('rejects every truncated record, ignores trailing bytes, and handles any corruption', async () => {
  const { encode, decode } = avro(Everything)
  const property = fc.property(everything(1), fc.nat(), fc.nat(255), (value, offset, byte) => {
    const bytes = encode(value)
    expect(() => decode(bytes.subarray(0, offset % bytes.length))).toThrow('not valid Avro')
    expect(decode([...bytes, byte])).toStrictEqual(value)
    bytes[offset % bytes.length] = byte
    expect(getOutcome(() => encode(decode(bytes)))).toMatch(/^(read|not valid (Avro|UTF-8))/)
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
})

function getOutcome(read) {
  try {
    read()
    return 'read'
  } catch (error) {
    return error.message
  }
}

test('rejects a few bytes that declare a billion items, and reads sized blocks', () => {
  expect(() => avro({ type: 'array', items: 'null' }).decode([0xfe, 0xff, 0xff, 0xff, 7, 0])).toThrow('too many items')
  expect(avro({ type: 'array', items: 'int' }).decode([3, 4, 2, 4, 2, 6, 0])).toEqual([1, 2, 3])
})

test('keeps every long exact', async () => {
  const [auto, bigints] = [avro('long'), createCodecs(createAvroLanguage({ longsAsBigints: true }), { type: 'long' })]
  const nearPower = fc.tuple(fc.bigInt(0n, 62n), fc.bigInt(-2n, 2n), fc.constantFrom(1n, -1n))
  const long = fc.oneof(
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    nearPower.map(([bit, by, sign]) => sign * 2n ** bit + by),
  )
  const property = fc.property(long, (value) => {
    const expected = Number.isSafeInteger(Number(value)) ? Number(value) : value
    expect([auto.roundTrip(value), bigints.roundTrip(expected)]).toEqual([expected, value])
  })
  await fc.assert(property, { seed: 1, numRuns: 2000 })
  expect(auto.encode(-(2n ** 63n)).toString('hex')).toBe('ffffffffffffffffff01')
})

describe('logical types', () => {
  const decimal = { type: 'bytes', logicalType: 'decimal', precision: 30, scale: 2 }

  test.each([
    ['0.00', '00'],
    ['1.28', '0080'],
    ['-1.28', '80'],
    ['-0.01', 'ff'],
    ['184467440737095516.16', '010000000000000000'],
  ])('the decimal %s', (value, hex) => {
    expect(
      avro(record('Price', [{ name: 'value', type: decimal }]))
        .encode({ value })
        .toString('hex', 1),
    ).toBe(hex)
    expect(avro(decimal).encode(value).toString('hex')).toBe(hex)
    expect(avro(decimal).roundTrip(value)).toBe(value)
    expect(avro({ ...decimal, type: 'fixed', name: 'Wide', size: 16 }).roundTrip(value)).toBe(value)
  })

  test('a decimal is never rounded', () => {
    const { getEncodeError, roundTrip } = avro({ ...decimal, precision: 4 })
    expect(roundTrip('1.500')).toBe('1.50')
    expect(getEncodeError('1.505')).toBe('more than 2 decimal places')
    expect(getEncodeError('100')).toBe('more than 4 digits')
    expect(getEncodeError(1.5)).toMatch(/as a string/)
  })

  test('a timestamp is its count, and may be written as a Date', () => {
    const timestamp = (unit) => avro({ type: 'long', logicalType: `timestamp-${unit}` })
    expect(timestamp('micros').roundTrip(1_700_000_000_000_001)).toBe(1_700_000_000_000_001)
    expect(timestamp('nanos').roundTrip(new Date(1_700_000_000_001))).toBe(1_700_000_000_001_000_000n)
  })

  test('is not read in another unit or at another scale', () => {
    const readerSchema = { type: 'long', logicalType: 'timestamp-micros' }
    expect(() => avro({ ...readerSchema, logicalType: 'timestamp-millis' }, { readerSchema }).roundTrip(1)).toThrow(
      'timestamp-millis',
    )
    expect(() => avro(decimal, { readerSchema: { ...decimal, scale: 3 } }).roundTrip('1')).toThrow('scale 2')
  })
})

describe('evolution', () => {
  const state = (symbols, more) => ({ type: 'enum', name: 'State', symbols, ...more })
  const Old = record('old.Sensor', [
    { name: 'dropped', type: { type: 'array', items: 'string' } },
    { name: 'level', type: 'int' },
    { name: 'name', type: ['null', 'string'] },
    { name: 'state', type: state(['ON', 'BROKEN']) },
  ])
  const value = { dropped: ['a'], level: 3, name: 'ws1', state: 'BROKEN' }
  const readAs = (...fields) =>
    avro(Old, { readerSchema: record('Reading', fields, { aliases: ['old.Sensor'] }) }).roundTrip

  test('drops, renames, promotes and fills in fields', () => {
    const read = readAs(
      { name: 'id', aliases: ['name'], type: 'string' },
      { name: 'level', type: ['null', 'double'] },
      { name: 'state', type: state(['UNKNOWN', 'ON'], { default: 'UNKNOWN' }) },
      { name: 'tags', type: { type: 'array', items: 'string' }, default: ['new'] },
      { name: 'note', type: ['null', 'string'], default: null },
    )
    expect(read(value)).toStrictEqual({ id: 'ws1', level: 3, state: 'UNKNOWN', tags: ['new'], note: null })
    expect(read(value).tags).not.toBe(read(value).tags)
    expect(() => read({ ...value, name: null })).toThrow("field name is null, but the job's schema has string")
  })

  test('reports a failed schema resolution', () => {
    expect(() => readAs({ name: 'added', type: 'int' })(value)).toThrow(/field added .* has no valid default/)
    expect(() => readAs({ name: 'state', type: state(['ON']) })(value)).toThrow('field state is BROKEN')
  })
})

test('writes a union as the first lossless branch', () => {
  const [A, B] = ['A', 'B'].map((name) => record(name, [{ name: name.toLowerCase(), type: 'int', default: 0 }]))
  const { roundTrip, getEncodeError } = avro(['float', 'int', 'double', 'null', A, B])
  for (const value of [1, 0.1, null, { $type: 'A', a: 1 }, { $type: 'B', b: 1 }])
    expect(roundTrip(value)).toEqual(value)
  expect(getEncodeError('a')).toBe('matches none of float, int, double, null, record A, record B')
})

test('keeps __proto__ as data', () => {
  const value = JSON.parse('{"__proto__":1}')
  expect(JSON.stringify(avro({ type: 'map', values: 'int' }).roundTrip(value))).toBe('{"__proto__":1}')
})

test('reports the path of an invalid field', async () => {
  const [value] = await fc.sample(everything(0), { seed: 1, numRuns: 1 })
  const getEncodeError = (change) => avro(Everything).getEncodeError({ ...value, ...change })
  expect(getEncodeError({ children: [{ ...value, text: 1 }] })).toBe(
    'field children[0].text: expected a string, not a number',
  )
  expect(getEncodeError({ flag: undefined })).toBe('field flag: expected a boolean, not undefined')
  expect(getEncodeError({ extra: 1 })).toBe('field extra: not in the schema')
  expect(getEncodeError({ int: 2 ** 31 })).toMatch(/^field int: out of range/)
  expect(getEncodeError({ long: 2 ** 53 })).toMatch(/^field long: .*bigint/)
  expect(getEncodeError({ counts: new Map() })).toBe('field counts: expected an object, not a Map')
})

test('reads records whose writer has defaults that only Java accepts', () => {
  const fields = `[
    { "name": "id", "type": "string", "default": null },
    { "name": "note", "type": ["null", "string"], "default": "none" },
    { "name": "until", "type": "long", "default": 9223372036854775807 }
  ]`
  const text = `{ "type": "record", "name": "Loose", "fields": ${fields} }`
  const decode = createAvroLanguage().createDecoder({ text, imports: new Map() }, undefined)
  expect(decode(Buffer.from([2, 0x61, 0, 14]), 0, 4)).toEqual({ id: 'a', note: null, until: 7 })
})

test('values need no copy unless a record type is recursive, which allows unbounded nesting', () => {
  const point = record('Point', [{ name: 'x', type: 'int' }])
  const line = record('Line', [
    { name: 'from', type: point },
    { name: 'to', type: 'Point' },
  ])
  const isOwned = (schema) =>
    createAvroLanguage().createDecoder({ text: JSON.stringify(schema), imports: new Map() }).isOwned
  expect([isOwned(line), isOwned(Everything)]).toEqual([true, false])
})

test.each([
  ['a later branch of a union', ['null', 'string'], 'none', 'none'],
  ['a long beyond 2^53', 'long', JSON.rawJSON('9223372036854775807'), 2n ** 63n - 1n],
  ['a double given as text', 'double', '-Infinity', -Infinity],
  ['a double given as a large integer', 'double', JSON.rawJSON('100000000000000000000'), 1e20],
  ['bytes', ['null', 'bytes'], '\u00ff', Buffer.from([0xff])],
  ['a decimal', { type: 'bytes', logicalType: 'decimal', precision: 4, scale: 2 }, '\u0004\u00d2', '12.34'],
  ['unions in a map', { type: 'map', values: ['null', 'int'] }, { a: 1, b: null }, { a: 1, b: null }],
  ['a record with defaults', record('Inner', [{ name: 'a', type: 'int', default: 3 }]), {}, { a: 3 }],
])('reads and writes the default of %s', (_, type, input, expected) => {
  const schema = record('Outer', [{ name: 'added', type, default: input }])
  expect(avro(record('Outer', []), { readerSchema: schema }).roundTrip({})).toEqual({ added: expected })
  expect(avro(schema).roundTrip({})).toEqual({ added: expected })
})

test('a default that is invalid or self-referential is ignored', () => {
  expect(avro(record('A', [{ name: 'id', type: 'string', default: null }])).getEncodeError({})).toMatch(
    /^field id: expected/,
  )
  expect(avro(record('A', [{ name: 'a', type: 'A', default: {} }])).getEncodeError({})).toMatch(/^field a: expected/)
})

test('accepts any name, a name before its definition, and an invalid logical type', () => {
  const schema = record('shop-eu.1st.Größe', [
    { name: '"]; throw 1; //', type: 'Later' },
    { name: '__proto__', type: { type: 'enum', name: 'Later', symbols: ['in-stock', '1'] } },
    { name: 'a b', type: { type: 'fixed', name: 'Global', namespace: '', size: 0 } },
    { name: 'again', type: { type: 'Global' } },
    { name: 'price', type: { type: 'bytes', logicalType: 'decimal', precision: 1, scale: 1e9 } },
  ])
  const { decode, encode } = avro(schema)
  const value = decode([0, 2, 2, 7])
  expect(Object.values(value)).toEqual(['in-stock', '1', Buffer.alloc(0), Buffer.alloc(0), Buffer.from([7])])
  expect([...encode(value)]).toEqual([0, 2, 2, 7])
})

test('reads a nested record that was renamed, but not one of several', () => {
  const outer = (type) => record('Outer', [{ name: 'inner', type }])
  const [Old, Other, New] = ['Old', 'Other', 'New'].map((name) => record(name, []))
  const readerSchema = outer(['null', New])
  expect(avro(outer(Old), { readerSchema }).decode([])).toEqual({ inner: {} })
  expect(() => avro(outer([Old, Other]), { readerSchema }).decode([0])).toThrow('field inner is record Old')
  expect(() => avro(Old, { readerSchema: New }).decode([])).toThrow('the record is record Old')
})
