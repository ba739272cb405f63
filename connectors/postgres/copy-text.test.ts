import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { ByteWriter } from '../../core/util/bytes.ts'
import { endRow, parseRows, writeField, writeIntegerField } from './copy-text.ts'
import { postgresSink } from './index.ts'

const unit = fc.oneof(fc.constantFrom('\\', '\t', '\n', '\r', 'N', '.'), fc.constantFrom('a', 'é', '😀', '\u0001'))
const field = fc.option(fc.string({ unit, maxLength: 70, size: 'max' }))

test('rows of any text are read back as they were written', async () => {
  const property = fc.property(fc.array(fc.array(field, { minLength: 1 }), { minLength: 1 }), (rows) => {
    const out = new ByteWriter(0)
    for (const fields of rows) {
      for (const text of fields) writeField(out, text)
      endRow(out)
    }
    expect(parseRows(out.view())).toEqual(rows)
  })
  await fc.assert(property, { seed: 1 })
})

test('an integer is written as its digits', async () => {
  const nearPowerOfTen = fc
    .tuple(fc.nat(15), fc.integer({ min: -1, max: 1 }))
    .map(([exponent, offset]) => 10 ** exponent + offset)
  const nearMultiple = fc.integer({ min: 1, max: 90_071_992 }).map((high) => high * 1e8 - 1)
  const property = fc.property(
    fc.oneof(fc.maxSafeInteger(), nearPowerOfTen, nearMultiple, fc.constant(-0)),
    (value) => {
      const out = new ByteWriter(0)
      writeIntegerField(out, value)
      expect(out.view().toString()).toBe(`${value}\t`)
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 2000 })
})

test.each(['a\0', '\ud800'])('refuses %j, which PostgreSQL cannot store', (text) => {
  expect(() => writeField(new ByteWriter(), text)).toThrow(expect.objectContaining({ code: 'OUTPUT_REFUSED' }))
})

test.each([
  'postgres://user:12/hunter2@host/db',
  'postgres://user:#hunter2@host',
  'mysql://user:hunter2@host',
  'hunter2',
])('refuses the URL %s without repeating it', (url) => {
  const expected = { code: 'INVALID_OPTION', message: expect.not.stringContaining('hunter2') }
  expect(() => postgresSink({ url, table: 'orders' })).toThrow(expect.objectContaining(expected))
})
