import { expect, test } from '@jest/globals'
import { bytes, text } from './index.ts'

test('text reads a range of UTF-8, without a byte order mark', () => {
  expect(text().decode(Buffer.from('[\ufeffé]'), 1, 6)).toBe('é')
  expect(() => text().decode(Buffer.from('é'), 0, 1)).toThrow('not valid UTF-8')
})

test('text keeps the byte order mark of a key', () => {
  expect(text().decode(Buffer.from('\ufeffa'), 0, 4, { part: 'key' })).toBe('\ufeffa')
})

test('text encodes only well-formed strings', () => {
  expect(text().encode('é')).toBe('é')
  expect(() => text().encode({})).toThrow('text() writes strings, not an Object')
  expect(() => text().encode('\ud800')).toThrow('surrogate')
})

test('bytes returns a copy that shares no memory', () => {
  const copy = bytes().decode(Buffer.from('abcd'), 1, 3)
  expect([String(copy), copy.buffer.byteLength]).toEqual(['bc', 2])
  expect(bytes().encode(copy)).toBe(copy)
  expect(() => bytes().encode('a')).toThrow('not a string')
})
