import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { decodeValue, encodeValue } from '../../state/codec/index.ts'
import { Cursor } from '../operators/cursor.ts'
import { NOT_STARTED } from '../time/progress.ts'
import { BatchBuilder } from './batch.ts'
import { decodeBatch, encodeBatch } from './batch-codec.ts'

const FIELD_VALUES = [
  fc.double(),
  fc.integer(),
  fc.string({ unit: fc.constantFrom('a', 'é', '\ud83d', '\ude00', '"') }),
  fc.anything({ maxDepth: 1, withBigInt: true, withDate: true, withMap: true }),
  fc.constantFrom('', 'repeated'),
  fc.record(
    {
      id: fc.constantFrom('a', 'b'),
      inner: fc.record({ size: fc.double(), flag: fc.boolean() }, { noNullPrototype: true }),
    },
    { noNullPrototype: true },
  ),
  fc.option(fc.record({ id: fc.string() }, { noNullPrototype: true })),
]
const fieldName = fc.oneof(fc.string({ maxLength: 3 }), fc.constantFrom('__proto__', '0', '"]; throw 1; //'))
const fields = fc.uniqueArray(fc.tuple(fieldName, fc.constantFrom(...FIELD_VALUES)), {
  selector: ([name]) => name,
  maxLength: 5,
})
const records = fields.chain((entries) =>
  fc.array(
    fc
      .tuple(...entries.map(([, value]) => value))
      .map((values) => Object.fromEntries(values.map((value, index) => [entries[index]![0], value]))),
    { minLength: 32, maxLength: 36 },
  ),
)

test('a batch crosses threads in columns exactly as it does in the state encoding', async () => {
  let columnarCount = 0
  let nestedCount = 0
  const outlier = fc.option(fc.tuple(fc.nat(31), fc.anything({ maxDepth: 1, withNullPrototype: true })), { freq: 2 })
  const property = fc.property(
    records,
    fc.constantFrom('none', 'field', 'index'),
    outlier,
    (values: unknown[], keying, replacement) => {
      if (replacement) values[replacement[0]] = replacement[1]
      const builder = new BatchBuilder()
      for (const [index, value] of values.entries()) {
        const field = Object.values(value ?? {}).find((each) => typeof each === 'string' || typeof each === 'number')
        const key = { none: undefined, field: field ?? 0, index }[keying]
        builder.add(value, Object.assign(new Cursor(), { timestamp: index, position: 2 * index }), key)
      }
      const batch = builder.take(NOT_STARTED)
      const expected = decodeValue(encodeValue(batch)) as typeof batch
      const encoded = encodeBatch(batch)
      if (encoded.columns) columnarCount++
      if (encoded.columns?.layout.includes('inner')) nestedCount++
      const actual = decodeBatch(encoded)
      expect(actual).toEqual(expected)
      expect(encodeValue(actual.values)).toEqual(encodeValue(expected.values))
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 150 })
  expect(columnarCount).toBeGreaterThan(25)
  expect(nestedCount).toBeGreaterThan(5)
})
