import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { z } from 'zod'
import { compileSchema } from './compile-schema.ts'
import { RECORDS_BEFORE_COMPILING, createValidator } from './validate.ts'

const Reading = z.object({
  id: z.string().trim().min(1),
  level: z.number().int().default(0),
  tags: z.array(z.enum(['a', 'b'])).optional(),
  at: z.union([z.number(), z.iso.date()]).transform((at) => {
    if (at === 13) throw new Error('unlucky')
    return { since: at }
  }),
})

const field = (...commonValues) => fc.oneof({ arbitrary: fc.constantFrom(...commonValues), weight: 4 }, fc.jsonValue())
const record = fc.record(
  {
    id: field('ws1', ' ws2 ', ' '),
    level: field(1, -4, 0.5),
    tags: field([], ['a', 'b'], ['c']),
    at: field(0, 13, '2027-01-04', 'soon'),
    extra: fc.jsonValue(),
  },
  { requiredKeys: ['id', 'at'] },
)

function getOutcome(validate, value) {
  try {
    return { value: validate(value) }
  } catch (error) {
    return { reason: error.message }
  }
}

test('a schema that has been compiled returns the same values and error messages', async () => {
  expect(compileSchema(Reading)).toBeDefined()
  const [uncompiled, compiled] = [createValidator(Reading), createValidator(Reading)]
  for (let count = 0; count < RECORDS_BEFORE_COMPILING; count++) compiled({ id: 'ws1', at: 0 })
  await fc.assert(
    fc.property(record, (value) => {
      expect(getOutcome(compiled, value)).toEqual(getOutcome(uncompiled, value))
    }),
    { seed: 1, numRuns: 1000 },
  )
})

test.each([
  ['a field', (format) => format],
  ['a check', (format) => z.string().check(format)],
  ['a lazy schema', (format) => z.lazy(() => format.nullable())],
  ['a union', (format) => z.union([z.number(), format]).default(0)],
])('a custom format with a built-in name keeps its own predicate in %s', (_, wrap) => {
  const validate = createValidator(z.object({ link: wrap(z.stringFormat('url', (text) => text === 'internal')) }))
  for (let count = 0; count < RECORDS_BEFORE_COMPILING; count++) validate({ link: 'internal' })
  expect(validate({ link: 'internal' })).toEqual({ link: 'internal' })
  expect(() => validate({ link: 'https://example.com/' })).toThrow('field link')
})

test('a transform that first returns a promise after compilation is INVALID_JOB', () => {
  const level = z.number().transform((value) => (value === 0 ? value : Promise.resolve(value)))
  for (const field of [level, level.catch(0), z.union([level, z.string()])]) {
    const validate = createValidator(z.object({ level: field }))
    for (let count = 0; count < RECORDS_BEFORE_COMPILING; count++) validate({ level: 0 })
    expect(() => validate({ level: 1 })).toThrow('has an async check')
  }
})

test('a schema of another library, or of another version of zod, is not compiled', () => {
  expect(compileSchema({ '~standard': Reading['~standard'] })).toBeUndefined()
  expect(compileSchema({ _zod: { ...Reading._zod, version: { major: 4, minor: 0, patch: 0 } } })).toBeUndefined()
})
