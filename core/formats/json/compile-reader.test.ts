import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { anyJson, anyNumber, anyText } from '../test-support/arbitraries.ts'
import { compileReader } from './compile-reader.ts'
import { parseJson } from './parse.ts'
import { Scanner } from './scanner.ts'
import { Shape } from './shape.ts'

const REJECTED = Symbol('rejected')

function createReader(...examples) {
  const shape = new Shape()
  for (const example of examples) shape.widen(JSON.parse(JSON.stringify(example)))
  return compileReader(shape, new Scanner())
}

/** Serializes the result so that field order, negative zero and lone surrogates are compared too. */
function getOutcome(read, record, after = '') {
  const bytes = Buffer.concat([Buffer.from('["'), Buffer.from(record), Buffer.from(after)])
  try {
    const value = read(bytes, 2, bytes.length - after.length)
    return JSON.stringify(value, (_, field) =>
      typeof field === 'bigint' ? `#${field}n` : typeof field === 'number' ? `#${field} ${1 / field}` : field,
    )
  } catch {
    return REJECTED
  }
}

const trailingBytes = fc.constantFrom('', '1', '"', '"}', ']', ' ', 'e5', '.5', 'ull')
const options = { seed: 1, numRuns: 400 }

test('reads every sampled record, with any whitespace', async () => {
  const examples = fc.array(anyJson, { minLength: 1, maxLength: 4 })
  const property = fc.property(examples, fc.constantFrom('', ' ', '\r\t'), trailingBytes, (values, indent, after) => {
    const read = createReader(...values)
    for (const value of values) {
      const record = indent + JSON.stringify(value, null, indent) + indent
      expect(getOutcome(read, record, after)).toBe(getOutcome(parseJson, record))
    }
  })
  await fc.assert(property, options)
})

test('never differs from JSON.parse on corrupted records', async () => {
  const byte = fc.oneof(fc.constantFrom(...Buffer.from('{}[]",:\\u0-.e \n')), fc.nat(255))
  const mutation = fc.tuple(fc.nat(), fc.oneof(fc.nat(2), fc.constant(Infinity)), fc.array(byte, { maxLength: 2 }))
  const mutations = fc.array(mutation, { minLength: 20, maxLength: 20 })
  const property = fc.property(anyJson, anyJson, mutations, trailingBytes, (value, other, edits, after) => {
    const read = createReader(value, other)
    const original = [...Buffer.from(JSON.stringify(value))]
    for (const [offset, removed, added] of edits) {
      const record = original.toSpliced(offset % original.length, removed, ...added)
      expect([REJECTED, getOutcome(parseJson, record)]).toContain(getOutcome(read, record, after))
    }
  })
  await fc.assert(property, options)
})

test('reads numbers bit-exactly, and only those that JSON allows', async () => {
  const read = createReader(0)
  const numberLiteral = fc.oneof(
    anyNumber.map(String),
    fc.stringMatching(/^-?\d{1,17}(\.\d{0,17})?([eE][+-]?\d{0,3})?$/),
    fc.string({ unit: fc.constantFrom(...Array.from('-+.e0019:/')) }),
  )
  const property = fc.property(numberLiteral, trailingBytes, (record, after) => {
    expect(getOutcome(read, record, after)).toBe(getOutcome(parseJson, record))
  })
  await fc.assert(property, { ...options, numRuns: 5000 })
})

test('reads strings whose every character is escaped', async () => {
  const read = createReader('')
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0').toUpperCase()}`
  const property = fc.property(anyText, (text) => {
    expect(getOutcome(read, `"\\/${text.replaceAll(/[^]/g, escape)}"`)).toBe(JSON.stringify(`/${text}`))
  })
  await fc.assert(property, { ...options, numRuns: 100 })
})

test('reads optional, reordered and repeated fields', () => {
  const read = createReader({ a: 1, b: 2, c: 3 }, { b: 2 })
  for (const record of ['{}', '{"c":1}', '{"c":1,"b":2,"a":3}', '{"a":1,"b":2,"a":3}']) {
    expect(getOutcome(read, record)).toBe(getOutcome(parseJson, record))
  }
  expect(getOutcome(read, '{"a":1,}')).toBe(REJECTED)
})

test('reads ASCII strings with short escapes at every alignment, up to the end of the buffer', async () => {
  const read = createReader('')
  const unit = fc.constantFrom(
    'a',
    'bcdefgh',
    '\\\\',
    '\\"',
    '\\/',
    '\\n',
    '\\u0041',
    'é',
    '\\x',
    '\t',
    'x'.repeat(4090),
  )
  const property = fc.property(fc.string({ unit }), fc.constantFrom('"', ''), trailingBytes, (text, quote, after) => {
    const record = `"${text}${quote}`
    expect(getOutcome(read, record, after)).toBe(getOutcome(parseJson, record))
  })
  await fc.assert(property, { ...options, numRuns: 2000 })
})
