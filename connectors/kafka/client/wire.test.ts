import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { ByteReader } from '../../../core/util/bytes.ts'
import { boolean, bytes, int16, int64, nullable, RequestWriter, string, struct, structs, versioned } from './wire.ts'

const FLEXIBLE = { version: 9, isFlexible: true }
const FIXED_SIZE = { version: 7, isFlexible: false }

test.each([FLEXIBLE, FIXED_SIZE])('values read back as they were written, large bytes too, in %j', async (encoding) => {
  const field = structs({ id: int64, name: nullable(string), data: bytes, epoch: int16, flag: boolean })
  const value = fc.record({
    id: fc.maxSafeInteger(),
    name: fc.option(fc.string({ unit: 'grapheme' })),
    data: fc.constantFrom(0, 200, 20_000).map((size) => Buffer.alloc(size, size)),
    epoch: fc.integer({ min: -32_768, max: 32_767 }),
    flag: fc.boolean(),
  })
  await fc.assert(
    fc.property(fc.array(value, { maxLength: 4 }), (values) => {
      const writer = new RequestWriter()
      field.write(writer, values, encoding)
      expect(field.read(new ByteReader(Buffer.concat(writer.toBuffers())), encoding)).toEqual(values)
    }),
    { seed: 1, numRuns: 30 },
  )
})

test('a field of a later version is not written, and reads as its default', () => {
  const field = struct({ name: nullable(string), epoch: versioned({ from: 8 }, int16, -1) })
  const writer = new RequestWriter()
  field.write(writer, { name: null, epoch: 5 }, FIXED_SIZE)
  expect([...writer.view()]).toEqual([0xff, 0xff])
  expect(field.read(new ByteReader(writer.view()), FIXED_SIZE)).toEqual({ name: null, epoch: -1 })
})

test('tagged fields that a newer broker adds are skipped', () => {
  const reader = new ByteReader(Buffer.of(0, 7, /* tags */ 1, 5, 2, 0xaa, 0xbb, /* next */ 0, 9))
  expect([struct({ error: int16 }).read(reader, FLEXIBLE), int16.read(reader, FLEXIBLE)]).toEqual([{ error: 7 }, 9])
})
