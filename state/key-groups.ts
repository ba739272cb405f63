import { inspect } from 'node:util'
import { MillraceError } from '../core/util/errors.ts'
import type { Key } from '../core/spi/state.ts'

// The group count and the hash are part of the stored format.

export const KEY_GROUPS = 128

const FNV_BASIS = 0x811c9dc5 | 0
const FNV_PRIME = 0x01000193
const doubleBits = new DataView(new ArrayBuffer(8))

export function checkKey(key: unknown): Key {
  if (typeof key === 'string' || typeof key === 'bigint') return key
  // Adding zero turns -0 into 0.
  if (typeof key === 'number' && !Number.isNaN(key)) return key + 0
  const found = typeof key === 'object' && key !== null ? 'an object' : inspect(key)
  throw new MillraceError(
    'BAD_KEY',
    `A key must be a string, a number or a bigint, not ${found}. Filter out records that have no key, and join the ` +
      'parts of a compound key into a string',
  )
}

export function getKeyGroup(key: Key): number {
  return hashKey(key, 0) & (KEY_GROUPS - 1)
}

/** Returns a well-distributed 32-bit hash. */
export function hashKey(key: Key, seed: number): number {
  if (typeof key === 'string') return mix(hashString(key, seed))
  if (typeof key === 'bigint') return mix(hashNumber(Number(key >> 32n), seed) ^ Number(BigInt.asIntN(32, key)))
  return hashNumber(key, seed)
}

/** FNV-1a over UTF-16 code units. */
function hashString(text: string, seed: number): number {
  let hash = FNV_BASIS ^ seed
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), FNV_PRIME)
  return hash
}

function hashNumber(value: number, seed: number): number {
  if ((value | 0) === value) return mix(value ^ seed)
  doubleBits.setFloat64(0, value)
  return mix(mix(doubleBits.getInt32(0) ^ seed) ^ doubleBits.getInt32(4))
}

/** MurmurHash3's finaliser. */
export function mix(hash: number): number {
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b)
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35)
  return hash ^ (hash >>> 16)
}

export function getSubtaskIndex(group: number, parallelism: number): number {
  return Math.floor((group * parallelism) / KEY_GROUPS)
}

/** Returns the contiguous range of key groups that `subtask` owns. */
export function listKeyGroups(subtask: number, parallelism: number): number[] {
  return Array.from({ length: KEY_GROUPS }, (_, group) => group).filter(
    (group) => getSubtaskIndex(group, parallelism) === subtask,
  )
}
