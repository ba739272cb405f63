import { expect, test } from '@jest/globals'
import { checkKey, getKeyGroup, getSubtaskIndex, KEY_GROUPS, listKeyGroups } from './key-groups.ts'
import { failure } from './test-support/failure.ts'
import { range } from './test-support/keyed-harness.ts'

test('the hash, which is part of the stored format, does not change', () => {
  const keys = ['', 'a', 'sensor-1', '😀', 0, 1, -1, 1.5, 2 ** 40, Infinity, 1n, -(2n ** 70n)]
  expect(keys.map(getKeyGroup)).toEqual([11, 51, 69, 38, 0, 55, 57, 30, 76, 18, 55, 11])
})

test.each([
  ['strings', (n) => `user-${n}`],
  ['multiples of the group count', (n) => n * KEY_GROUPS],
  ['timestamps', (n) => 1.7e12 + n * 1000],
  ['bigints', (n) => BigInt(n) << 40n],
])('%s spread evenly', (_, keyOf) => {
  const counts = range(KEY_GROUPS).fill(0)
  for (const n of range(KEY_GROUPS * 500)) counts[getKeyGroup(keyOf(n))]++
  expect(Math.min(...counts)).toBeGreaterThan(400)
  expect(Math.max(...counts)).toBeLessThan(600)
})

test('subtasks own contiguous, balanced ranges that cover all groups', () => {
  for (const parallelism of [1, 2, 3, 7, 100, 128]) {
    const ranges = range(parallelism).map((subtask) => listKeyGroups(subtask, parallelism))
    const sizes = ranges.map((groups) => groups.length)
    expect(ranges.flat()).toEqual(range(KEY_GROUPS))
    expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1)
    expect(
      ranges.every((groups, owner) => groups.every((group) => getSubtaskIndex(group, parallelism) === owner)),
    ).toBe(true)
  }
})

test.each([[undefined], [null], [NaN], [{}], [true]])('%p is not a valid key', (key) => {
  expect(() => checkKey(key)).toThrow(failure('BAD_KEY', /string, a number or a bigint/))
})

test('-0 is the key 0', () => {
  expect(checkKey(-0)).toBe(0)
})
