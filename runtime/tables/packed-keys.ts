import type { Key } from '../../core/spi/state.ts'
import type { Text } from '../../state/keyed/open-record.ts'

// A list of keys as one string, which a checkpoint, a fetch from the store and the garbage collector handle at a fraction
// of the cost of a collection. It is stored. An entry is a header character and the text of a key. The header's code is
// twice the length of that text, plus `NUMBER_FLAG` for a number or a bigint. The text of a bigint ends with `n`.

/** The header of an entry then fits in one byte. */
const MAX_TEXT_LENGTH = 127
const NUMBER_FLAG = 1
export const NOT_FOUND = -1

/** Returns undefined if `key` is too long to be packed. */
export function toEntryText(key: Key): string | undefined {
  const text = typeof key === 'string' ? key : typeof key === 'number' ? String(key) : `${key}n`
  return text.length <= MAX_TEXT_LENGTH ? text : undefined
}

/** `text` is the result of `toEntryText` for `key`, here and below. */
export function createEntry(key: Key, text: string): string {
  return String.fromCharCode(getHeader(key, text)) + text
}

/** Returns the index of the entry's header. Keys are compared from their end, since they often share a prefix. */
export function findEntry(packed: Text, key: Key, text: string): number {
  const header = getHeader(key, text)
  for (let start = 0; start < packed.length;) {
    const entryHeader = packed.charCodeAt(start)
    if (entryHeader === header) {
      let count = text.length
      while (count > 0 && packed.charCodeAt(start + count) === text.charCodeAt(count - 1)) count--
      if (count === 0) return start
    }
    start += 1 + (entryHeader >> 1)
  }
  return NOT_FOUND
}

export function unpackKeys(packed: string): Key[] {
  const keys: Key[] = []
  for (let start = 0; start < packed.length;) {
    const header = packed.charCodeAt(start)
    const text = packed.slice(start + 1, (start += 1 + (header >> 1)))
    keys.push(header & NUMBER_FLAG ? (text.endsWith('n') ? BigInt(text.slice(0, -1)) : Number(text)) : text)
  }
  return keys
}

function getHeader(key: Key, text: string): number {
  return 2 * text.length + (typeof key === 'string' ? 0 : NUMBER_FLAG)
}
