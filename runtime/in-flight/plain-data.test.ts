import { expect, test } from '@jest/globals'
import { isPlainData } from './plain-data.ts'

test.each(
  Object.entries({
    'raw JSON': JSON.rawJSON('12345678901234567890'),
    'a Date with a property': Object.assign(new Date(0), { zone: 'UTC' }),
    'a Map with a property': Object.assign(new Map(), { label: 'a' }),
    'a RegExp with a lastIndex': Object.assign(/a/g, { lastIndex: 1 }),
    'a Buffer with its own toJSON': Object.assign(Buffer.from('a'), { toJSON: () => 'a' }),
    'a view of shared memory': new Int32Array(new SharedArrayBuffer(4)),
    'an array with a symbol key': Object.assign([1], { [Symbol('tag')]: 1 }),
    'a sparse array with a property': Object.assign([], { 1: 'b', label: 'a' }),
    'an instance of a class': new URL('http://localhost'),
  }),
)('%s would be changed by the codec, and so is not plain data', (_, value) => {
  expect(isPlainData({ value })).toBe(false)
})

test('the types that the codec keeps are plain data', () => {
  const binaries = [Buffer.from('a'), new Float64Array(1), new ArrayBuffer(1)]
  const collections = [[], [1, [2]], new Map([['a', { b: 1n }]]), new Set([null]), Object.create(null)]
  expect(isPlainData({ binaries, collections, time: new Date(0), pattern: /a/g })).toBe(true)
})
