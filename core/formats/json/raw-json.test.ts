import { inspect, isDeepStrictEqual } from 'node:util'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import * as v from 'valibot'
import { cloneRecord } from '../clone-record.ts'
import { anyJson } from '../test-support/arbitraries.ts'
import { text } from '../text.ts'
import { json } from './json.ts'
import { stringifyJson } from './stringify.ts'
import { toRawJson } from './to-raw-json.ts'

test('a raw value is written as the value itself', async () => {
  const property = fc.property(anyJson, fc.bigInt(), (parsed, id) => {
    const value = [parsed, id]
    const field = toRawJson(value)
    const expected = stringifyJson(value)
    expect(String(field)).toBe(expected)
    expect(stringifyJson(field.parse())).toBe(expected)
    expect(JSON.stringify(field)).toBe(expected)
    expect(stringifyJson(cloneRecord([field]))).toBe(`[${expected}]`)
    expect(Buffer.from(json().encode({ field })).toString()).toBe(`{"field":${expected}}`)
  })
  await fc.assert(property, { seed: 1, numRuns: 200 })
})

test('raw values are equal if their text is', () => {
  expect(toRawJson({ a: toRawJson('é') })).toEqual(toRawJson({ a: 'é' }))
  expect(toRawJson('a')).not.toEqual(toRawJson('b'))
  expect(isDeepStrictEqual(toRawJson('a'), toRawJson('b'))).toBe(false)
  expect(inspect([toRawJson({ a: 'é' })])).toBe('[ RawJson {"a":"é"} ]')
})

test('code that rewrites the strings of a record in place cannot change a raw value', () => {
  const maskStrings = (object) => {
    for (const name in object) {
      if (typeof object[name] === 'string') object[name] = '***'
      else maskStrings(object[name])
    }
  }
  const record = { user: 'u1', tags: toRawJson(['a']) }
  maskStrings(record)
  expect(() => Object.assign(record.tags, { latin1: '[' })).toThrow(TypeError)
  expect(String(json().encode(record))).toBe('{"user":"***","tags":["a"]}')
})

test('undefined stays undefined, and a value that JSON cannot represent is refused', () => {
  expect(toRawJson(undefined)).toBeUndefined()
  expect(() => toRawJson({ level: NaN })).toThrow('JSON cannot represent field level')
  expect(() => text().encode(toRawJson('a'))).toThrow('not a RawJson')
})

test('is a transform in a schema of another library', () => {
  const format = json(v.object({ tags: v.pipe(v.array(v.string()), v.transform(toRawJson)) }))
  const record = Buffer.from('{"tags": ["a"]}')
  expect(format.decode(record, 0, record.length)).toEqual({ tags: toRawJson(['a']) })
})
