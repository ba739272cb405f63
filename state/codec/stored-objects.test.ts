import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { Copier, copyValue, encodeValue } from './index.ts'
import { MISSES_BEFORE_COMPILING, StoredObjects } from './stored-objects.ts'

const anyField = fc.oneof(
  fc.constantFrom(0, -0, 7, 0.5, NaN, 5n, '', 'a string that V8 may slice', true, null, undefined),
  fc.constantFrom([1, { a: 2 }], { b: [] }, new Date(5), new Map([[1, {}]])),
)
const anyNames = fc.uniqueArray(fc.constantFrom('id', 'a', 'toString', '7', '', '"]; throw 1; //', '#brand'), {
  maxLength: 4,
})
const createObjects = (names: string[]) =>
  fc
    .tuple(...names.map(() => anyField))
    .map((fields) => Object.fromEntries(names.map((name, index) => [name, fields[index]])))
/** Objects of which the first, and most others, have the same fields. */
const anyObjects = anyNames.chain((names) => {
  const object = fc.oneof(
    { weight: 4, arbitrary: createObjects(names) },
    { weight: 1, arbitrary: anyNames.chain(createObjects) },
  )
  return fc.tuple(createObjects(names), fc.array(object, { maxLength: 20 }))
})

function expectSeparateCopy(copy, original) {
  expect(copy).toStrictEqual(original)
  expect(encodeValue(copy)).toEqual(encodeValue(original))
  const listObjects = (value) => [value, ...Object.values(value).filter((field) => typeof field === 'object' && field)]
  expect(listObjects(copy).filter((object) => listObjects(original).includes(object))).toEqual([])
}

test('StoredObjects copies objects of the compiled shape as copyValue does, and refuses others', async () => {
  const property = fc.property(anyObjects, ([first, values]) => {
    const objects = new StoredObjects()
    for (let index = 0; index < MISSES_BEFORE_COMPILING; index++) objects.write(first, undefined)
    let storedValue = objects.write(first, undefined) as object
    for (const value of values) {
      const written = objects.write(value, storedValue) as object | undefined
      expect(written !== undefined).toBe(JSON.stringify(Object.keys(value)) === JSON.stringify(Object.keys(first)))
      expect(objects.read(copyValue(value))).toBeUndefined()
      if (written === undefined) continue
      expectSeparateCopy((storedValue = written), value)
      expectSeparateCopy(objects.read(storedValue), storedValue)
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

test('a Copier with a compiled shape copies as copyValue does', async () => {
  const property = fc.property(
    anyObjects,
    fc.constantFrom('copy', 'copyDetached', 'copyGraph'),
    ([first, values], method) => {
      const copier = new Copier()
      const flat = Object.fromEntries(Object.keys(first).map((name) => [name, 1]))
      for (let index = 0; index < 250; index++) copier[method](flat)
      expect(() => copier[method]({ ...flat, id: Symbol() })).toThrow('value.id is a symbol')
      for (const input of copyValue(values)) expectSeparateCopy(copier[method](input), input)
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 60 })
})
