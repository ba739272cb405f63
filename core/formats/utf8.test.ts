import { isUtf8 } from 'node:buffer'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { ViewCache } from '../util/view-cache.ts'
import { decodeField } from './utf8.ts'

const decode = (bytes, end) => decodeField(bytes, new ViewCache().of(bytes), 0, end)

test('decodes valid UTF-8 as Node does, and rejects the rest', async () => {
  const boundaryBytes = [
    0, 0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1, 0xc2, 0xe0, 0xed, 0xf0, 0xf4, 0xf5, 0xff,
  ]
  const chunk = fc.oneof(
    fc.array(fc.constantFrom(...boundaryBytes), { maxLength: 4 }).map((codes) => Buffer.from(codes)),
    fc.string({ maxLength: 45, size: 'max' }).map((text) => Buffer.from(text)),
    fc.string({ unit: 'binary', maxLength: 2 }).map((text) => Buffer.from(text)),
  )
  const property = fc.property(fc.array(chunk, { maxLength: 3 }), fc.nat(3), (chunks, truncatedBytes) => {
    const bytes = Buffer.concat(chunks)
    const end = Math.max(0, bytes.length - truncatedBytes)
    if (isUtf8(bytes.subarray(0, end))) expect(decode(bytes, end)).toBe(bytes.toString('utf8', 0, end))
    else expect(() => decode(bytes, end)).toThrow('not valid UTF-8')
  })
  await fc.assert(property, { seed: 1, numRuns: 8000 })
})
