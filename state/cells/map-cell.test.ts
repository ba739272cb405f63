import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { MapCell, NOT_FOUND } from './map-cell.ts'

const numbers = fc.oneof({ arbitrary: fc.nat(24), weight: 12 }, fc.constantFrom(-0, NaN, 0.5))
const others = fc.constantFrom('', '1', 'a', 'b', 'c', 'd', 1n, true, null, undefined)
const lastAccessTimestamp = fc.oneof(fc.nat(), fc.constantFrom(1.8e12, 1.9e12 + 7))
const createSteps = (id) =>
  fc.array(fc.record({ id, puts: fc.boolean(), storedValue: fc.oneof(id, fc.double()), lastAccessTimestamp }), {
    maxLength: 200,
    size: 'max',
  })

test.each([false, true])('has the same entries and order as a Map, small or large (TTL: %s)', async (hasTtl) => {
  const property = fc.property(fc.oneof(createSteps(numbers), createSteps(fc.oneof(numbers, others))), (steps) => {
    const cell = new MapCell(hasTtl)
    const model = new Map()
    for (const step of steps) {
      const { id, storedValue } = step
      const had = model.has(id)
      expect(step.puts ? !cell.put(id, storedValue, step.lastAccessTimestamp) : cell.remove(id)).toBe(had)
      if (step.puts) model.set(id, [storedValue, hasTtl ? step.lastAccessTimestamp : 0])
      else model.delete(id)
    }
    const found = []
    for (let slotIndex = cell.next(); slotIndex !== NOT_FOUND; slotIndex = cell.next(slotIndex)) {
      found.push([cell.getKeyId(slotIndex), [cell.getValue(slotIndex), cell.getTimestamp(slotIndex)]])
    }
    expect(found).toEqual([...model])
    expect(cell.size).toBe(model.size)
    expect(cell.slots.length).toBeLessThanOrEqual(6 * model.size)
  })
  await fc.assert(property, { seed: 3, numRuns: 200 })
})
