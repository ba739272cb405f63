/** Up to this many entries, a linear search is faster than hashing. */
const MAX_LINEAR_ENTRIES = 16

/** A reusable map from objects, by identity, that allocates nothing while it is small. */
export class IdentityMap<Value> {
  size = 0
  /** Alternating keys and values. */
  private readonly pairs = Array.from<unknown>({ length: 2 * MAX_LINEAR_ENTRIES })
  private overflow: Map<object, Value> | undefined = undefined

  get(key: object): Value | undefined {
    const { pairs, usedLength } = this
    for (let index = 0; index < usedLength; index += 2) if (pairs[index] === key) return pairs[index + 1] as Value
    return this.overflow?.get(key)
  }

  /** `key` must be new. */
  add(key: object, value: Value): void {
    const index = 2 * this.size++
    if (this.size > MAX_LINEAR_ENTRIES) (this.overflow ??= new Map()).set(key, value)
    else {
      this.pairs[index] = key
      this.pairs[index + 1] = value
    }
  }

  clear(): void {
    for (let index = this.usedLength - 1; index >= 0; index--) this.pairs[index] = undefined
    this.size = 0
    this.overflow = undefined
  }

  private get usedLength(): number {
    return 2 * Math.min(this.size, MAX_LINEAR_ENTRIES)
  }
}
