import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { murmur2 } from '../core/util/murmur2.ts'
import { getKeyPartition, getPartitionGroup, getPartitionOwner } from './partition-groups.ts'
import { range } from './test-support/keyed-harness.ts'

test("a key's partition is that of its UTF-8 text", async () => {
  const keys = fc.oneof(
    fc.string({ size: 'large' }),
    fc.string({ unit: 'grapheme' }),
    fc.string({ minLength: 257, maxLength: 300 }),
    fc.integer(),
    fc.bigInt(),
  )
  await fc.assert(
    fc.property(keys, fc.integer({ min: 1, max: 1000 }), (key, partitionCount) => {
      const bytes = Buffer.from(String(key))
      expect(getKeyPartition(key, { partitionCount })).toBe(
        (murmur2(bytes, 0, bytes.length) & 0x7fffffff) % partitionCount,
      )
    }),
    { seed: 5 },
  )
})

test('subtasks get equally many partitions if the parallelism divides their count', () => {
  for (const partitionCount of range(129).slice(1)) {
    for (const parallelism of range(partitionCount + 1).filter((each) => partitionCount % each === 0)) {
      const owners = range(partitionCount).map((partition) => getPartitionOwner(partition, partitionCount, parallelism))
      expect(owners.join()).toBe(
        range(partitionCount)
          .map((partition) => Math.floor((partition * parallelism) / partitionCount))
          .join(),
      )
    }
  }
})

test('more partitions than key groups share the groups', () => {
  expect([...new Set(range(1000).map((partition) => getPartitionGroup(partition, 1000)))]).toEqual(range(128))
})
