import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { MAX_KEY_LENGTH } from './group-table.ts'
import { InputBuffer, MAX_ENTRIES_LENGTH } from './input-buffer.ts'

const RULES = [0, 1, 2 ** 22].map((index) => ({ index, stateId: 2 ** 51 + index }))
const LONG_KEYS = Array.from({ length: 200 }, (_, index) => String(index).padStart(MAX_KEY_LENGTH, 'x'))
const KEYS = ['', 'a', 'a\0', 'ab', 'abc', '\uffff\ud800', '1', 1, 1.5, -1, 0, 2 ** 53]

const getGroupName = (key, stateId) => JSON.stringify([key, stateId])

/** Adds `records`, drains the buffer, and compares its output with a `Map`. */
function checkRoundTrip(buffer, records) {
  const [actual, expected] = [new Map(), new Map()]
  const drain = () =>
    buffer.drain(({ key, stateId, entries }) => {
      if (entries.length > MAX_ENTRIES_LENGTH) throw new Error(`entries has the length ${entries.length}`)
      actual.getOrInsert(getGroupName(key, stateId), []).push(...entries)
    })
  for (const [time, [key, rule, input]] of records.entries()) {
    expected.getOrInsert(getGroupName(key, rule.stateId), []).push(time, input)
    buffer.add(key, rule, time, input)
    if (buffer.isFull) drain()
  }
  drain()
  expect([...actual].join('\n')).toBe([...expected].join('\n'))
}

test('an InputBuffer gives each group its inputs in the order of arrival', async () => {
  const key = fc.oneof(fc.constantFrom(...KEYS), fc.constantFrom(...LONG_KEYS))
  const record = fc.tuple(key, fc.constantFrom(...RULES), fc.constantFrom(0.5, 3, NaN))
  await fc.assert(
    fc.property(fc.array(fc.array(record, { maxLength: 400, size: 'max' }), { maxLength: 3 }), (bundles) => {
      const buffer = new InputBuffer()
      for (const records of bundles) checkRoundTrip(buffer, records)
    }),
    { seed: 14, numRuns: 30 },
  )
})

test.each([
  ['groups', 35_000, 35_000],
  ['records', 270_000, 3],
])('an InputBuffer loses nothing at its limit of %s', (_, length, keyCount) => {
  checkRoundTrip(
    new InputBuffer(),
    Array.from({ length }, (_, index) => [index % keyCount, RULES[0], 1]),
  )
})
