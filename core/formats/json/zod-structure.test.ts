import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { z } from 'zod'
import { compileSchema } from './compile-schema.ts'
import { preservesValues, getZodStructure, acceptsAllValues } from './zod-structure.ts'
import { Shape } from './shape.ts'

const SCALARS = ['a', ' a ', '', 'a@b.example', ' https://b.example ', '7', 0, -1, 1.5, 7, true, null]
const anyScalar = fc.constantFrom(...SCALARS)
const LEAVES = [
  z.string(),
  z.number(),
  z.boolean(),
  z.null(),
  z.string().min(1),
  z.string().trim(),
  z.email(),
  z.url(),
  z.int(),
  z.number().positive(),
  z.coerce.number(),
  z.enum(['a', '7']),
  z.literal(7),
  z.number().catch(3),
  z.string().transform((text) => text.length),
  z.unknown(),
]

/** A schema, and values that are mostly valid for it. */
const { model } = fc.letrec((tie) => ({
  model: fc.oneof({ maxDepth: 3 }, tie('leaf'), tie('wrapped'), tie('array'), tie('object'), tie('union')),
  leaf: fc.constantFrom(...LEAVES).map((schema) => ({
    schema,
    values: createBiasedArbitrary(
      fc.constantFrom(...SCALARS.filter((value) => schema.safeParse(value).success)),
      anyScalar,
    ),
  })),
  wrapped: fc
    .tuple(tie('model'), fc.constantFrom('optional', 'nullable', 'readonly'))
    .map(([{ schema, values }, wrapper]) => ({
      schema: schema[wrapper](),
      values: createBiasedArbitrary(values, fc.constant(null)),
    })),
  union: fc
    .tuple(tie('model'), tie('model'))
    .map(([a, b]) => ({ schema: z.union([a.schema, b.schema]), values: fc.oneof(a.values, b.values) })),
  array: fc.tuple(tie('model'), fc.boolean()).map(([{ schema, values }, isBounded]) => ({
    schema: isBounded ? z.array(schema).max(1) : z.array(schema),
    values: createBiasedArbitrary(fc.array(values, { maxLength: 2 }), fc.constant({})),
  })),
  object: fc
    .tuple(tie('model'), tie('model'), fc.constantFrom(z.object, z.strictObject, z.looseObject))
    .map(([a, b, object]) => ({
      schema: object({ a: a.schema, b: b.schema }),
      values: fc
        .tuple(a.values, b.values)
        .chain(([a, b]) =>
          createBiasedArbitrary(fc.constant({ a, b }), fc.constantFrom({ b, a }, { a }, { a, b, c: 1 }, [])),
        ),
    })),
}))

function createBiasedArbitrary(common, other) {
  return fc.oneof({ arbitrary: common, weight: 12 }, other)
}

function createShape(...values) {
  const shape = new Shape()
  for (const value of values) shape.widen(value)
  return shape
}

function getOutcome(parse) {
  try {
    return JSON.stringify(parse())
  } catch {
    return 'rejected'
  }
}

test('the shape of a value does not affect the output of a schema', async () => {
  const pathCounts = { unchecked: 0, uncopied: 0, parsed: 0 }
  const cases = model.chain(({ schema, values }) =>
    fc.tuple(fc.constant(schema), fc.array(values, { minLength: 1, maxLength: 3 })),
  )
  const property = fc.property(cases, ([schema, values]) => {
    const [parser, structure, shape] = [compileSchema(schema), getZodStructure(schema), createShape(...values)]
    fc.pre(parser !== undefined)
    if (structure && acceptsAllValues(structure, shape)) pathCounts.unchecked++
    else pathCounts[structure && preservesValues(structure, shape) ? 'uncopied' : 'parsed']++
    for (const value of values) {
      expect(getOutcome(() => parser.parse(value, { shape }))).toBe(getOutcome(() => schema.parse(value)))
    }
  })
  await fc.assert(property, { seed: 3, numRuns: 2000 })
  expect(Math.min(...Object.values(pathCounts))).toBeGreaterThan(100)
})

test('a compiled schema analyzes each new reader', () => {
  const parser = compileSchema(z.object({ a: z.number() }))
  const value = { a: 1 }
  expect(parser.parse(value, { shape: createShape(value) })).toBe(value)
  expect(() => parser.parse({ a: 'x' }, { shape: createShape(value, { a: 'x' }) })).toThrow()
})

const Tree = z.object({
  get children() {
    return z.array(Tree)
  },
})

test.each([
  ['is recursive', Tree],
  ['has a default, which records would share', z.object({ a: z.array(z.string()).default([]) })],
  ['passes values to a function', z.object({}).refine(() => true)],
  ['has a symbol for a name', z.object({ [Symbol('name')]: z.string() })],
  ['has an option that changes values', z.union([z.number(), z.string().trim()])],
  ['keeps unknown fields', z.looseObject({})],
])('a schema that %s has no ZodStructure', (_, schema) => {
  expect(getZodStructure(schema)).toBeUndefined()
})
