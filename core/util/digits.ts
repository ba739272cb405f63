const ZERO = 0x30
const BILLION = 1e9

/** Writes the decimal digits of a non-negative safe integer at `start`, and returns the offset after them. */
export function putInteger(bytes: Buffer, start: number, value: number): number {
  if (value < BILLION) return putDigits(bytes, start, value | 0, 1)
  // Each part fits in 32 bits, whose division is the fastest.
  const billions = Math.floor(value / BILLION)
  return putDigits(bytes, putDigits(bytes, start, billions | 0, 1), (value - billions * BILLION) | 0, 9)
}

/** As `putInteger`, for a 32-bit `value`. A `count` above 1 is the number of digits, with leading zeros. */
function putDigits(bytes: Buffer, start: number, value: number, count: number): number {
  if (count === 1) for (let power = 10; power <= value; power *= 10) count++
  for (let offset = start + count - 1; offset >= start; offset--) {
    const quotient = (value / 10) | 0
    bytes[offset] = ZERO + value - quotient * 10
    value = quotient
  }
  return start + count
}
