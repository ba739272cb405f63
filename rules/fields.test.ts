import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { toRawJson } from '../core/formats/json/to-raw-json.ts'
import { compileCondition } from './cel/expression.ts'
import { getFieldReader, getNameReader, readField } from './fields.ts'

const NAMES = ['vc', 'length', '0', 'constructor', '__proto__', 'toString', '"]; throw 1; //']

test('a name reader is equivalent to readField', async () => {
  const entries = fc.array(fc.tuple(fc.constantFrom(...NAMES), fc.constantFrom(1, 'a', 2n, 2n ** 64n, null, Object)))
  const parent = fc.oneof(
    entries.map((list) => Object.fromEntries(list)),
    entries.map((list) => Object.create(Object.fromEntries(list))),
    entries.map((list) => Object.assign(Object.create(null), Object.fromEntries(list))),
    entries.map((list) => new Map(list)),
    fc.constantFrom([1], 'text', null, undefined, new Date(0), new Uint8Array(1)),
  )
  await fc.assert(
    fc.property(parent, (value) => {
      for (const name of NAMES) expect(getNameReader(name)(value)).toBe(readField(value, name))
    }),
    { seed: 14, numRuns: 300 },
  )
})

test('a raw field is read as its value', () => {
  const record = { note: toRawJson('a'), site: toRawJson({ levels: [1, 2] }), tags: [toRawJson('b')] }
  const values = ['note', 'site.levels.1', 'tags.0'].map((path) => getFieldReader(path)(record))
  expect(values).toEqual(['a', 2, 'b'])
  expect(getFieldReader('note')(toRawJson(record))).toBe('a')
  expect(compileCondition("note == 'a' && site.levels[0] == 1 && tags.all(tag, tag == 'b')")(record)).toBe(true)
})

test('any number of names can be read', () => {
  const record = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`field${index}`, index]))
  expect(Object.keys(record).map((name) => getNameReader(name)(record))).toEqual(Object.values(record))
})
