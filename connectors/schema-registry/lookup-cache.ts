import { FormatNotReady } from '../../core/util/errors.ts'

/** Exceeds any realistic schema count, and bounds the memory that invalid ids can use. */
const MAX_ENTRIES = 10_000

/** A cache with a synchronous `get`, which on a miss starts an asynchronous load and throws `FormatNotReady`. */
export class LookupCache<Key, Value> {
  private readonly entries = new Map<Key, Value>()
  private readonly pending = new Map<Key, Promise<void>>()

  constructor(private readonly load: (key: Key) => Promise<Value>) {}

  get(key: Key): Value {
    const value = this.entries.get(key)
    if (value !== undefined) return value
    throw new FormatNotReady(this.pending.get(key) ?? this.startLoad(key))
  }

  invalidate(key: Key): void {
    this.entries.delete(key)
  }

  private startLoad(key: Key): Promise<void> {
    const ready = this.load(key)
      .then((value) => {
        if (this.entries.size === MAX_ENTRIES) this.entries.delete(this.entries.keys().next().value!)
        this.entries.set(key, value)
      })
      .finally(() => this.pending.delete(key))
    // Failures are not cached: the next `get` loads again, so an unobserved rejection can be ignored.
    ready.catch(() => {})
    this.pending.set(key, ready)
    return ready
  }
}
