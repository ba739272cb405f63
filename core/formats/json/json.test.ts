import { describe, expect, test } from '@jest/globals'
import { z } from 'zod'
import { z as z3 } from 'zod/v3'
import { isBadRecord } from '../bad-record.ts'
import { json } from './json.ts'

const decode = (format, content) => format.decode(Buffer.from(content), 0, Buffer.from(content).length)
const encode = (value) => Buffer.from(json().encode(value)).toString()

function catchError(action) {
  try {
    action()
  } catch (error) {
    return error
  }
  throw new Error('Nothing was thrown')
}

describe('decoding', () => {
  const Reading = z.object({ id: z.string(), levels: z.array(z.number()).default([]) })

  test('skips a byte order mark, and rejects invalid UTF-8 and JSON', () => {
    expect(decode(json(), '\ufeff{"a":"\ufffd"}')).toEqual({ a: '\ufffd' })
    expect(() => decode(json(), [0x22, 0xe9, 0x22])).toThrow('not valid UTF-8')
    expect(() => decode(json(), '')).toThrow('not valid JSON')
    expect(() => decode(json(), '[')).toThrow('one record on each line')
  })

  test('returns the output of the schema', () => {
    expect(decode(json(Reading), '{"id":"a","other":1}')).toEqual({ id: 'a', levels: [] })
  })

  test('reports the invalid fields, and counts the rest', () => {
    const error = catchError(() => decode(json(Reading), '{"levels":[1,"a","b","c"]}'))
    expect(error.message).toMatch(/^field id: .*; field levels\[1\]: .*; field levels\[2\]: .*; and 1 more$/)
    expect(isBadRecord(error)).toBe(true)
  })

  test('still validates after the reader is compiled', () => {
    const format = json(z.object({ level: z.number().max(5000) }))
    for (let level = 0; level <= 5000; level++) decode(format, `{"level":${level}}`)
    expect(() => decode(format, '{"level":5001}')).toThrow('field level')
  })

  test('accepts any Standard Schema', () => {
    const validate = () => ({ issues: [{ message: 'no', path: [{ key: 'a b' }, { key: 'c' }] }] })
    expect(() => decode(json({ '~standard': { validate } }), '1')).toThrow('field ["a b"].c: no')
  })

  describe.each([
    ['zod 4', z],
    ['zod 3', z3],
  ])('with %s', (_, zod) => {
    test('reports INVALID_JOB, not a bad record, for an async check', () => {
      for (const schema of [zod.number().refine(async () => true), zod.number().transform(async (n) => n)]) {
        const error = catchError(() => decode(json(schema), '1'))
        expect([error.code, isBadRecord(error)]).toEqual(['INVALID_JOB', false])
      }
    })

    test.each([
      ['an object', (schema) => zod.object({ a: schema.optional() }), '{"a":1}'],
      ['a nested object', (schema) => zod.array(zod.object({ a: zod.object({ b: schema }) })), '[{"a":{"b":1}}]'],
      ['a union', (schema) => zod.object({ a: zod.union([zod.string(), schema]) }), '{"a":1}'],
      ['a record', (schema) => zod.record(zod.string(), zod.object({ b: schema })), '{"a":{"b":1}}'],
      ['a tuple', (schema) => zod.object({ a: zod.tuple([schema]) }), '{"a":[1]}'],
      ['a catch', (schema) => zod.object({ a: schema.catch(0) }), '{"a":1}'],
      ['a pipe', (schema) => zod.object({ a: schema.pipe(zod.number()) }), '{"a":1}'],
    ])('reports INVALID_JOB for an async transform in %s', (_, wrap, record) => {
      for (const transform of [async (n) => n, (n) => Promise.resolve(n)]) {
        const format = json(wrap(zod.number().transform(transform)))
        expect([1, 2].map(() => catchError(() => decode(format, record)).code)).toEqual(['INVALID_JOB', 'INVALID_JOB'])
      }
    })

    test.each(['transform', 'refine'])('reports a bad record when a %s throws, and reads the next', (method) => {
      const format = json(zod.object({ id: zod.string()[method]((id) => String(BigInt(id))) }))
      const error = catchError(() => decode(format, '{"id":"x"}'))
      expect([error.message, isBadRecord(error)]).toEqual([expect.stringMatching(/threw: Cannot convert x/), true])
      expect(decode(format, '{"id":"7"}')).toEqual({ id: '7' })
    })
  })

  test('reports INVALID_JOB for any other schema that returns a promise', () => {
    const validate = async (value) => ({ value })
    expect(catchError(() => decode(json({ '~standard': { validate } }), '1')).code).toBe('INVALID_JOB')
  })

  test.each([[undefined], [{ id: z.string() }]])('rejects %p as a schema', (schema) => {
    expect(() => json(schema)).toThrow('takes a Standard Schema')
  })
})

describe('encoding', () => {
  const circular = { a: {} }
  circular.a = circular

  test.each([
    ['the record, which is undefined', undefined],
    ['field a.b, which is a symbol', { a: { b: Symbol('b') } }],
    ['field a.b, which is NaN', { a: { toJSON: () => ({ b: NaN }) } }],
    ['field [0], which is a Map', [new Map()]],
    ['field a, which is a Set', { a: new Set() }],
    ['field a[1], which is undefined', { a: [1, undefined] }],
    ['which is NaN', { a: NaN }],
    ['which is -Infinity', [-Infinity]],
    ['which is a function', { a() {} }],
    ['which is a Uint8Array', { a: Buffer.from('a') }],
    ['which is an Error', { a: new Error('x') }],
    ['which is a Promise', Promise.resolve()],
    ['which is a Date', { a: new Date(NaN) }],
    ['circular', circular],
  ])('rejects %s', (message, value) => {
    expect(catchError(() => encode(value))).toMatchObject({
      code: 'OUTPUT_REFUSED',
      message: expect.stringContaining(message),
    })
  })

  class Path extends Array {
    toJSON() {
      return this.join('/')
    }
  }
  const withToJson = { toJSON: (key) => ({ key }) }

  test.each([
    ['an array subclass', { path: Path.of('a', 'b') }],
    ['an array subclass beside a Date', { path: Path.of('a', new Map()), at: new Date(0) }],
    ['an array with its own toJSON', Object.assign(['secret'], withToJson)],
    ['an inherited toJSON', { user: Object.assign(Object.create(withToJson), { password: 'secret' }) }],
    [
      'a non-enumerable toJSON',
      [Object.defineProperty({ password: 'secret' }, 'toJSON', { value: withToJson.toJSON })],
    ],
    ['an inherited method', Object.assign(Object.create({ constructor: Path, getX() {} }), { x: 1 })],
    ['a toJSON that returns null or undefined', { a: { toJSON: () => null }, b: { toJSON() {} } }],
    ['a toJSON property that is data', { toJSON: 1 }],
  ])('writes %s as JSON.stringify does', (_, value) => {
    expect(encode(value)).toBe(JSON.stringify(value))
  })

  test('writes a bigint as digits, also beside a Date and from toJSON', () => {
    expect(encode({ id: -(2n ** 70n), small: [1n] })).toBe('{"id":-1180591620717411303424,"small":[1]}')
    expect(encode([new Date(0), { toJSON: () => 2n ** 63n }])).toBe('["1970-01-01T00:00:00.000Z",9223372036854775808]')
  })

  test('omits undefined properties, and honours toJSON and classes', () => {
    class Point {
      x = 1
    }
    const value = { gone: undefined, at: new Date(0), point: new Point(), own: { toJSON: () => 'own' } }
    expect(encode(value)).toBe('{"at":"1970-01-01T00:00:00.000Z","point":{"x":1},"own":"own"}')
  })
})
