import { crc32 } from 'node:zlib'
import type { KeyPartitioning } from '../core/api/key-partitioning.ts'
import type { Key } from '../core/spi/state.ts'
import { murmur2 } from '../core/util/murmur2.ts'
import { getKeyGroup, getSubtaskIndex, KEY_GROUPS } from './key-groups.ts'
import type { OperatorSchema } from './snapshot.ts'

// The key groups of an operator whose input is declared to be partitioned by its key. All keys of a partition are in
// one key group, so that no parallelism splits a partition. The functions are part of the stored format.

export type KeyGroupSelector = (key: Key) => number

const keyBuffer = Buffer.alloc(256)

/** Returns the function from a key to its key group, for an operator with `partitioning` or with none. */
export function createKeyGroupSelector(partitioning: KeyPartitioning | undefined): KeyGroupSelector {
  return partitioning === undefined ? getKeyGroup : (key) => getKeyGroupUnder(partitioning, key)
}

/** Returns the group of `key` in an operator with `partitioning`, or with none. */
export function getKeyGroupUnder(partitioning: KeyPartitioning | undefined, key: Key): number {
  if (partitioning === undefined) return getKeyGroup(key)
  return getPartitionGroup(getKeyPartition(key, partitioning), partitioning.partitionCount)
}

/** Returns the group of `key` in the keyed operator that `schema` describes. */
export function getOperatorKeyGroup({ keyed }: OperatorSchema, key: Key): number {
  return getKeyGroupUnder(keyed?.partitioning, key)
}

/** Returns the partition to which a producer sends the text of `key`. */
export function getKeyPartition(key: Key, { partitioner, partitionCount }: KeyPartitioning): number {
  const text = String(key)
  return (partitioner === 'crc32' ? crc32(text) : hashText(text) & 0x7fffffff) % partitionCount
}

/** Rounds up where it can, which gives each subtask equally many partitions if the parallelism divides their count. */
export function getPartitionGroup(partition: number, partitionCount: number): number {
  const group = (partition * KEY_GROUPS) / partitionCount
  return partitionCount <= KEY_GROUPS ? Math.ceil(group) : Math.floor(group)
}

/** Returns the subtask that must read `partition`. One beyond `partitionCount` has no keys, and goes to any subtask. */
export function getPartitionOwner(partition: number, partitionCount: number, parallelism: number): number {
  return getSubtaskIndex(getPartitionGroup(partition % partitionCount, partitionCount), parallelism)
}

/** Allocates nothing for short ASCII text. */
function hashText(text: string): number {
  const { length } = text
  if (length <= keyBuffer.length) {
    let bits = 0
    for (let index = 0; index < length; index++) bits |= keyBuffer[index] = text.charCodeAt(index)
    if (bits < 0x80) return murmur2(keyBuffer, 0, length)
  }
  const bytes = Buffer.from(text)
  return murmur2(bytes, 0, bytes.length)
}
