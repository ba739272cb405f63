// The hash slots of Redis Cluster: CRC-16/XMODEM of the key's hash tag, or else of the whole key.

const SLOT_COUNT = 16_384
const OPENING_BRACE = 0x7b
const CLOSING_BRACE = 0x7d

let tagBySlot: string[] | undefined

export function getHashSlot(key: Uint8Array): number {
  const tagStart = key.indexOf(OPENING_BRACE) + 1
  const tagEnd = tagStart === 0 ? -1 : key.indexOf(CLOSING_BRACE, tagStart)
  let crc = 0
  for (const byte of tagEnd > tagStart ? key.subarray(tagStart, tagEnd) : key) {
    crc ^= byte << 8
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff
  }
  return crc % SLOT_COUNT
}

/** Returns a hash tag that places a key in `slot`. It is the same in every process. */
export function getHashTag(slot: number): string {
  tagBySlot ??= findHashTags()
  return tagBySlot[slot]!
}

function findHashTags(): string[] {
  const tags = Array.from({ length: SLOT_COUNT }, () => '')
  for (let candidate = 0, foundCount = 0; foundCount < SLOT_COUNT; candidate++) {
    const tag = candidate.toString(36)
    const slot = getHashSlot(Buffer.from(tag))
    if (tags[slot] !== '') continue
    tags[slot] = tag
    foundCount++
  }
  return tags
}
