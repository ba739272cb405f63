import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { listState } from '../../core/api/state-descriptors.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import { ItemFormat } from '../cells/item-format.ts'
import { createListCell, type ListCell, ListFormat } from '../cells/list-cell.ts'
import { copyValue, ValueEncoder } from '../codec/index.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'
import { undoLog } from '../undo/undo-log.ts'
import { ItemConverter } from './item-converter.ts'
import { ListHandle } from './list-handle.ts'
import { MISSES_BEFORE_COMPILING } from './list-packer.ts'

const TTL_MS = 100
const LONG_TEXTS = ['a string that V8 may slice', 'another string of that length', 'ü'.repeat(20)]
const text = fc.constantFrom('', 'a', 'b', ...LONG_TEXTS)
const integer = fc.constantFrom(0, -1, 7, 2 ** 31 - 1, -(2 ** 31))
const double = fc.constantFrom(0.5, -0, NaN, 2 ** 31, 1.7e12, -Infinity)
const nested = fc.constantFrom([1, { a: 2 }], { b: [] }, new Date(5), null, undefined, true, 5n, 'text', 3)
const toObject = (...fields) =>
  fc
    .tuple(...fields.map(([, value]) => value))
    .map((values) => Object.fromEntries(fields.map(([name], index) => [name, values[index]])))
const ELEMENT_TYPES = [
  integer,
  double,
  text,
  toObject(['id', text], ['ts', double], ['vc', integer]),
  toObject(['id', text], ['ts', integer], ['vc', double]),
  toObject(['id', text], ['vc', integer], ['ts', double]),
  toObject(['id', text], ['ts', double]),
  toObject(['id', text], ['__proto__', nested], ['"\n', text], ['0', integer]),
  toObject(['tags', nested]),
  toObject(),
]

/** Mostly elements of one type, for which a layout is compiled before the operations start. */
const scenario = fc.constantFrom(...ELEMENT_TYPES).chain((usual) => {
  const element = fc.oneof(
    { weight: 15, arbitrary: usual },
    { weight: 1, arbitrary: fc.oneof(nested, ...ELEMENT_TYPES) },
  )
  const elements = fc.array(element, { maxLength: 4 })
  const change = fc.record({
    method: fc.constantFrom('add', 'addAll', 'update', 'slide', 'slide', 'clear'),
    element,
    elements,
  })
  const step = fc.record({
    key: fc.constantFrom('a', 'b'),
    changes: fc.array(change, { maxLength: 4 }),
    ending: fc.constantFrom('none', 'none', 'commit', 'rollBack', 'checkpoint', 'restart', 'advance'),
  })
  return fc.tuple(fc.array(usual, { minLength: 3, maxLength: 3 }), fc.array(step, { maxLength: 25, size: 'max' }))
})

/** Changes every object that `value` contains. */
function corrupt(value) {
  if (typeof value !== 'object' || value === null) return
  for (const child of Object.values(value)) corrupt(child)
  if (Array.isArray(value)) value.push('corrupt')
  else value.isCorrupt = true
}

/** Applies a change to `list`, and returns the model's items after it. */
function applyChange(list, items, { method, element, elements }, now) {
  const toItems = (values) => values.map((value) => ({ value, time: now }))
  const argument = copyValue(method === 'add' ? element : elements)
  if (method === 'slide') {
    const values = [...list.get(), ...argument].slice(-5)
    list.update(values)
    corrupt(values)
    return toItems([...items.map(({ value }) => value), ...elements].slice(-5))
  }
  list[method](argument)
  corrupt(argument)
  if (method === 'clear') return []
  return method === 'update' ? toItems(elements) : [...items, ...toItems(method === 'add' ? [element] : elements)]
}

describe.each(MODES)('on %s', (_, cacheBytes) => {
  test.each([undefined, TTL_MS])('a list with the TTL %s equals an array of copies', async (ttl) => {
    const property = fc.asyncProperty(scenario, async ([sample, steps]) => {
      const harness = await KeyedHarness.start({ list: listState({ ttl }) }, cacheBytes)
      const compileLayout = () =>
        harness.at('c', ({ list }) => range(MISSES_BEFORE_COMPILING).forEach(() => list.update(sample)))
      const model = { a: [], b: [] }
      await compileLayout()
      for (const { key, changes, ending } of steps) {
        let items = (model[key] = model[key].filter(({ time }) => !ttl || time + ttl > harness.now))
        await harness.at(key, ({ list }) => {
          if (ending === 'commit' || ending === 'rollBack') undoLog.begin()
          for (const change of changes) items = applyChange(list, items, change, harness.now)
          if (ending === 'rollBack') undoLog.rollBack()
          else model[key] = items
          undoLog.commit()
          corrupt(list.get())
          const expected = model[key].map(({ value }) => value)
          // The JSON shows the order of the fields.
          const toJson = (values) => JSON.stringify(values, (_, value) => (typeof value === 'bigint' ? '' : value))
          expect([list.get(), toJson(list.get())]).toStrictEqual([expected, toJson(expected)])
        })
        if (ending === 'advance') await harness.advance(40)
        if (ending === 'checkpoint' || ending === 'restart') harness.checkpoint()
        if (ending === 'restart') await harness.restart().then(compileLayout)
      }
      harness.close()
    })
    await fc.assert(property, { seed: 1, numRuns: 25 })
  })
})

function createList(options = {}) {
  let cell: ListCell | undefined
  const slot = { get: () => cell, set: (next) => ([cell] = [next, cell])[1], markChanged() {}, trackMemory() {} }
  return {
    list: new ListHandle(slot, new ItemConverter('list', options)),
    getCell: () => cell,
    getColumnTypes: () => cell.layout?.type.columnTypes,
  }
}

test.each([false, true])('packed rows are encoded as the same items are when unpacked (TTL: %s)', async (hasTtl) => {
  const format = new ListFormat(new ItemFormat({ kind: 'list', serialized: false, hasTtl } as any))
  const encode = (cell, savedCount) => {
    const encoder = new ValueEncoder(new ByteWriter(1))
    cell.savedCount = savedCount
    format.write(cell, encoder, true)
    return [encoder.out.view().toString('hex'), encoder.estimatedBytes]
  }
  const lists = fc.constantFrom(...ELEMENT_TYPES, fc.integer()).chain((type) => fc.array(type, { minLength: 2 }))
  const property = fc.property(lists, fc.nat(2), (values, savedCount) => {
    const { list, getCell } = createList(hasTtl ? { ttl: '1h' } : {})
    for (let index = 0; index <= MISSES_BEFORE_COMPILING; index++) list.update(values)
    list.addAll(values)
    expect(getCell().layout).toBeDefined()
    expect(encode(getCell(), savedCount)).toEqual(encode(createListCell(format.listItems(getCell())), savedCount))
  })
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

test('lists that reuse the arrays of grown and cleared lists keep their own elements', async () => {
  const step = fc.record({
    index: fc.nat(2),
    count: fc.constantFrom(1, 7, 8, 9, 40, 1100),
    ending: fc.constantFrom('none', 'clear', 'rollBack'),
  })
  const property = fc.property(fc.array(step, { size: 'medium' }), (steps) => {
    const lists = [{}, { ttl: '1h' }, { ttl: '1h' }].map((options) => createList(options).list)
    const models = lists.map(() => [0])
    for (const list of lists) range(MISSES_BEFORE_COMPILING + 1).forEach(() => list.update([0]))
    let nextValue = 1
    for (const { index, count, ending } of steps) {
      const values = range(count).map(() => nextValue++)
      if (ending === 'rollBack') undoLog.begin()
      for (const value of values) lists[index].add(value)
      if (ending === 'rollBack') undoLog.rollBack()
      else if (ending === 'none') models[index].push(...values)
      else {
        lists[index].clear()
        lists[index].add(0)
        models[index] = [0]
      }
    }
    expect(lists.map((list) => list.get().join())).toEqual(models.map(String))
  })
  await fc.assert(property, { seed: 1, numRuns: 20 })
})

test('packs elements of one type, and widens the columns that no longer fit', () => {
  const { list, getColumnTypes } = createList()
  const updateRepeatedly = (element) => range(MISSES_BEFORE_COMPILING + 1).forEach(() => list.update([element]))
  updateRepeatedly({ a: 1, b: 1, c: 'text' })
  expect(getColumnTypes()).toEqual(['int', 'int', 'string'])
  updateRepeatedly({ a: 1, b: 0.5, c: null })
  expect(getColumnTypes()).toEqual(['int', 'double', 'any'])
  updateRepeatedly([1])
  expect(getColumnTypes()).toBeUndefined()
})

test.each(['add', 'addAll', 'update'])('%s names an unstorable field, and leaves a packed list unchanged', (method) => {
  const { list } = createList()
  for (let index = 0; index <= MISSES_BEFORE_COMPILING; index++) list.update([{ n: 1, tags: [] }])
  const unstorable = { n: 3, tags: [() => {}] }
  expect(() => list[method](method === 'add' ? unstorable : [{ n: 2, tags: [] }, unstorable])).toThrow(
    'value.tags[0] is a function',
  )
  expect(list.get()).toEqual([{ n: 1, tags: [] }])
})
