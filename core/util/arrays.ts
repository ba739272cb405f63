/**
 * Returns a sparse array of length `count`. A growing array is copied repeatedly, and `Array.from` is many times
 * slower.
 */
export function allocateArray<T>(count: number): T[] {
  // oxlint-disable-next-line unicorn/no-new-array -- see above
  return new Array<T>(count)
}

let nullElements: unknown[] = [null]

/**
 * Returns an array of `count` times `null`, to be overwritten. Whatever is stored in it, it keeps one of V8's element
 * kinds, so the code that fills and reads it stays monomorphic. An array of `undefined` would start as one of doubles.
 */
export function allocateObjectArray<T>(count: number): T[] {
  while (nullElements.length < count) nullElements = nullElements.concat(nullElements)
  return nullElements.slice(0, count) as T[]
}
