/** Returns a number if `value` is a safe integer. Equal values always get the same type, so they work as keys. */
export function toNumberIfSafe(value: bigint): number | bigint {
  const number = Number(value)
  return Number.isSafeInteger(number) ? number : value
}
