import { randomBytes } from 'node:crypto'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { RecordQueue } from './record-queue.ts'
import { createMetadata } from './segment.ts'

const anyRecord = fc.record(
  {
    value: fc.oneof(fc.string(), fc.double(), fc.array(fc.integer())),
    key: fc.option(fc.oneof(fc.string(), fc.integer()), { nil: undefined }),
    origin: fc.constantFrom('', 'a-0, offset', 'a-1, offset'),
    timestamp: fc.constantFrom(NaN, 0, 1.5e12),
    position: fc.nat(2),
  },
  { noNullPrototype: true },
)

test('keeps records and their order through pushes, shifts, snapshots and restores', async () => {
  const anyAction = fc.oneof({ arbitrary: anyRecord, weight: 4 }, fc.constantFrom('shift', 'snapshot', 'restore'))
  const property = fc.property(fc.array(anyAction, { size: 'medium' }), (actions) => {
    let queue = new RecordQueue()
    const expected = []
    for (const action of actions) {
      if (typeof action === 'object') {
        queue.push(action.value, { ...action, outputWatermark: -Infinity }, action.key)
        expected.push({ ...action, outputWatermark: -Infinity, isReference: false })
      } else if (action === 'shift') expect(queue.shift()).toEqual(expected.shift())
      else {
        const segments = queue.snapshot()
        if (action === 'restore') (queue = new RecordQueue()).restore(segments)
      }
    }
    expect(Array.from({ length: queue.length }, () => queue.shift())).toEqual(expected)
  })
  await fc.assert(property, { seed: 1, numRuns: 50 })
})

test('spills what exceeds its memory limit, and is storable again once it has shrunk', () => {
  const queue = new RecordQueue()
  const values = Array.from({ length: 24 }, () => randomBytes(2 ** 20))
  for (const value of values) queue.push(value, createMetadata())
  expect(queue.isStorable).toBe(false)
  expect(values.every((value) => value.equals(queue.shift().value as Buffer))).toBe(true)
  expect([queue.isStorable, queue.length, queue.byteCount]).toEqual([true, 0, 0])
})
