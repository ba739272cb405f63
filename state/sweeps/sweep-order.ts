import type { Key } from '../../core/spi/state.ts'
import { hashKey, KEY_GROUPS } from '../key-groups.ts'

// A sweep visits the keys of a key group in order of rank. Checkpoints store a rank, so it is part of the stored format.

/** The exclusive upper bound of all ranks. */
export const RANK_END = 2 ** 32 / KEY_GROUPS

const GROUP_BITS = Math.log2(KEY_GROUPS)

/** Returns the bits of the key's hash that do not select its key group. Several keys may have the same rank. */
export function getKeyRank(key: Key): number {
  return hashKey(key, 0) >>> GROUP_BITS
}
