// The packed form of a short Latin-1 key: a length byte, one byte per character, and zero padding to a whole word.
// Reading a string's characters is slow, so a lookup reads them once and then compares words.

import { randomInt } from 'node:crypto'
import type { Key } from '../../core/spi/state.ts'
import { hashKey, mix } from '../key-groups.ts'

export const MAX_KEY_WORDS = 17
/** The first and only word of a key that cannot be packed. */
export const NOT_PACKED = 255

/** Random per process, so that no fixed set of keys always collides. */
const SEED = randomInt(2 ** 30)

/** Writes the key's little-endian words from `words[at]` on, and returns its hash. */
export function packKey(key: Key, words: Int32Array, offset: number): number {
  if (typeof key === 'string' && key.length < 4 * MAX_KEY_WORDS) {
    const { length } = key
    let hash = SEED
    let word = length
    let bits = 0
    let to = offset
    let index = 0
    // Each iteration completes one word, and starts the next.
    for (; index + 3 < length; index += 4) {
      const first = key.charCodeAt(index)
      const second = key.charCodeAt(index + 1)
      const third = key.charCodeAt(index + 2)
      const fourth = key.charCodeAt(index + 3)
      bits |= first | second | third | fourth
      word |= (first << 8) | (second << 16) | (third << 24)
      hash = mix(hash ^ word)
      words[to++] = word
      word = fourth
    }
    for (let shift = 8; index < length; index++, shift += 8) {
      const code = key.charCodeAt(index)
      bits |= code
      word |= code << shift
    }
    words[to] = word
    if (bits < 0x100) return mix(hash ^ word)
  }
  words[offset] = NOT_PACKED
  return hashKey(key, SEED)
}

export function getWordCount(firstWord: number): number {
  return firstWord === NOT_PACKED ? 1 : ((firstWord & 0xff) >> 2) + 1
}
