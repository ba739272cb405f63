import { expect, test } from '@jest/globals'
import { compileReader } from './compile-reader.ts'
import { AdaptiveJsonReader } from './adaptive-reader.ts'

/** Asserts every result, and counts compilations, attempts and successes of the generated reader. */
function readAll(count, createRecord) {
  const counts = { compiled: 0, attempted: 0, read: 0 }
  const reader = new AdaptiveJsonReader('bigint', undefined, (shape, scanner) => {
    counts.compiled++
    const read = compileReader(shape, scanner)
    return (...range) => {
      counts.attempted++
      const value = read(...range)
      counts.read++
      return value
    }
  })
  const records = Array.from({ length: count }, (_, index) => JSON.stringify(createRecord(index)))
  const results = records.map((record) => reader.read(Buffer.from(record), 0, Buffer.byteLength(record)))
  expect(JSON.stringify(results)).toBe(`[${records.join()}]`)
  return counts
}

test('compiles once for records of one shape', () => {
  const { compiled, read } = readAll(10_000, (index) => ({ id: `sensor-${index % 50}`, level: index / 10 }))
  expect(compiled).toBe(1)
  expect(read).toBeGreaterThan(9500)
})

test('recompiles for a field that appears later', () => {
  const { compiled, read } = readAll(10_000, (index) => (index < 5000 ? { a: 1 } : { a: 1, b: [null] }))
  expect(compiled).toBe(2)
  expect(read).toBeGreaterThan(9500)
})

test('stays on the generated reader with a dictionary inside the records', () => {
  expect(readAll(10_000, (index) => ({ id: 'a', tags: { [`tag${index}`]: 1 } })).read).toBeGreaterThan(9500)
})

test.each([
  ['have no shape', (index) => ({ [`name${index}`]: 1 })],
  ['are mostly long numbers', (index) => Array.from({ length: 10 }, (_, n) => Math.sqrt(index + n + 0.5) / 3)],
])('backs off from records that %s', (_, createRecord) => {
  const { compiled, attempted } = readAll(40_000, createRecord)
  expect(compiled).toBeLessThan(8)
  expect(attempted).toBeLessThan(8000)
})

test('recompiles after a backoff', () => {
  expect(readAll(20_000, (index) => (index < 2000 ? { [`name${index}`]: 1 } : { a: 1 })).read).toBeGreaterThan(15_000)
})
