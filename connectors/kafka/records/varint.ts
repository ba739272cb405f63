// Records hold zigzag varints: 0, -1, 1, -2 … are stored as 0, 1, 2, 3 … in LEB128.

const ONE_BYTE_LIMIT = 2 ** 6
const TWO_BYTE_LIMIT = 2 ** 13

export function encodeZigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value
}

export function getVarintSize(value: number): number {
  if (value >= 0 && value < TWO_BYTE_LIMIT) return value < ONE_BYTE_LIMIT ? 1 : 2
  let size = 1
  for (let rest = encodeZigzag(value), limit = 128; rest >= limit; limit *= 128) size++
  return size
}

/** Writes a zigzag varint at `position`, and returns its end position. `buffer` must have enough capacity. */
export function writeVarint(buffer: Buffer, position: number, value: number): number {
  if (!(value >= 0 && value < TWO_BYTE_LIMIT)) return writeLongVarint(buffer, position, value)
  if (value >= ONE_BYTE_LIMIT) buffer[position++] = (value << 1) | 0x80
  buffer[position] = value >= ONE_BYTE_LIMIT ? value >> 6 : value << 1
  return position + 1
}

function writeLongVarint(buffer: Buffer, position: number, value: number): number {
  let rest = encodeZigzag(value)
  for (; rest > 0x7f; rest = rest < 2 ** 31 ? rest >> 7 : Math.floor(rest / 128)) buffer[position++] = rest | 0x80
  buffer[position] = rest
  return position + 1
}
