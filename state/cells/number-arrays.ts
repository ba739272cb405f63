// The arrays that hold the numbers of packed lists. A list that grows and is then cleared discards several arrays, each
// old enough to have been promoted, so they are pooled by length, which is a power of two.

const MIN_LENGTH_BITS = 4
/** A longer array is not pooled, and grows by half. */
const MAX_LENGTH_BITS = 11
const MAX_POOLED_LENGTH = 2 ** MAX_LENGTH_BITS
/** For each length. It bounds the pools of a thread to 1 MiB. */
const MAX_POOLED_ARRAYS = 32

/** By the base-2 logarithm of the length. */
const pools = Array.from({ length: MAX_LENGTH_BITS + 1 }, (): number[][] => [])
/** Its slices have V8's element kind for unboxed doubles with no holes. */
const TEMPLATE = Array.from(new Float64Array(MAX_POOLED_LENGTH), () => 0.5)

/**
 * Returns an array of at least `minLength` elements that starts with `numbers`, which it releases. The others have
 * arbitrary values. `minLength` may exceed the length of `numbers` by at most 512.
 */
export function growNumbers(numbers: number[], minLength: number): number[] {
  const bits = Math.max(32 - Math.clz32(minLength - 1), MIN_LENGTH_BITS)
  if (bits > MAX_LENGTH_BITS) return numbers.concat(numbers.slice(numbers.length >> 1))
  const grown = pools[bits]!.pop() ?? TEMPLATE.slice(0, 1 << bits)
  for (let index = 0; index < numbers.length; index++) grown[index] = numbers[index]!
  releaseNumbers(numbers)
  return grown
}

/** Offers `numbers` for reuse. The caller must keep no reference to it. */
export function releaseNumbers(numbers: number[]): void {
  const { length } = numbers
  const bits = 31 - Math.clz32(length)
  if (length !== 1 << bits || bits < MIN_LENGTH_BITS || bits > MAX_LENGTH_BITS) return
  const pool = pools[bits]!
  if (pool.length < MAX_POOLED_ARRAYS) pool.push(numbers)
}
