import type { Key } from '../../core/spi/state.ts'
import type { Sweep } from './sweep-log.ts'

/** Finds the pending sweeps that select a key, so that its cost does not grow with the sweeps of other keys. */
export class SweepIndex {
  private readonly unrestricted: Sweep[] = []
  private readonly sweepsByKey = new Map<Key, Sweep[]>()
  private readonly sweepsByPrefix = new Map<string, Sweep[]>()
  private readonly prefixLengths = new Set<number>()
  private indexedCount = 0
  private lastIndexed: Sweep | undefined = undefined

  /** Indexes the sweeps that were appended since the last call, or all of them if one was removed. */
  update(sweeps: readonly Sweep[]): void {
    if (this.indexedCount > 0 && sweeps[this.indexedCount - 1] !== this.lastIndexed) this.clear()
    while (this.indexedCount < sweeps.length) this.add((this.lastIndexed = sweeps[this.indexedCount++]!))
  }

  /** Returns them in order of sequence number. */
  getSweeps(key: Key): readonly Sweep[] {
    // Even an empty Map would hash the key.
    let sweeps = mergeSweeps(this.unrestricted, this.sweepsByKey.size > 0 ? this.sweepsByKey.get(key) : undefined)
    if (typeof key !== 'string') return sweeps
    for (const length of this.prefixLengths)
      if (length <= key.length) sweeps = mergeSweeps(sweeps, this.sweepsByPrefix.get(key.slice(0, length)))
    return sweeps
  }

  private add(sweep: Sweep): void {
    const { keys, keyPrefix } = sweep
    if (keys !== undefined) for (const key of keys) this.sweepsByKey.getOrInsert(key, []).push(sweep)
    else if (keyPrefix === undefined) this.unrestricted.push(sweep)
    else {
      this.sweepsByPrefix.getOrInsert(keyPrefix, []).push(sweep)
      this.prefixLengths.add(keyPrefix.length)
    }
  }

  private clear(): void {
    this.unrestricted.length = 0
    this.sweepsByKey.clear()
    this.sweepsByPrefix.clear()
    this.prefixLengths.clear()
    this.indexedCount = 0
  }
}

/** Returns the index of the first of `sweeps` whose sequence number exceeds `sequence`. */
export function findIndexAfter(sweeps: readonly Sweep[], sequence: number): number {
  let [low, high] = [0, sweeps.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (sweeps[middle]!.sequence > sequence) high = middle
    else low = middle + 1
  }
  return low
}

function mergeSweeps(first: readonly Sweep[], second: readonly Sweep[] | undefined): readonly Sweep[] {
  if (second === undefined) return first
  return first.length === 0 ? second : first.concat(second).sort((a, b) => a.sequence - b.sequence)
}
