/** The approximate V8 overhead of a value beyond its encoded bytes: a pointer and usually a header. */
const BYTES_PER_VALUE = 24
/**
 * Covers the value itself, and the temporary copies made for checkpoint storage and the store until they are collected.
 */
const BYTES_PER_ENCODED_BYTE = 5

/** Estimates the memory, in bytes, of `valueCount` values whose encoding takes `encodedBytes`. */
export function estimateBytes(encodedBytes: number, valueCount: number): number {
  return encodedBytes * BYTES_PER_ENCODED_BYTE + valueCount * BYTES_PER_VALUE
}
