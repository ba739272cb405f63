/** One test case, for any test runner: `for (const { name, run } of cases) test(name, run)`. */
export interface ConformanceCase {
  /** The behaviour that the case checks. */
  readonly name: string
  /** Runs the case, and rejects if it fails. */
  readonly run: () => Promise<void>
}

/** Returns `length` bytes that cycle through every byte value, in an order that depends on `seed`. */
export function createPatternedBytes(length: number, seed = 0): Buffer {
  return Buffer.alloc(length, Buffer.from(Array.from({ length: 257 }, (_, index) => index * 7 + seed)))
}
