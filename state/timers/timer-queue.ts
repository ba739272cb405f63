import type { Entry } from '../keyed/entries.ts'
import { WARM_SPAN } from '../keyed/warm.ts'
import { TimeHeap } from './time-heap.ts'
import { TimerCell } from './timer-cell.ts'

const SLOT_BITS = 8
const SLOT_COUNT = 2 ** SLOT_BITS
/** The multiplier of Fibonacci hashing, which spreads the multiples of a window's size over the slots. */
const HASH_MULTIPLIER = 0x9e3779b1
/** In a smaller bucket too few cache misses overlap to pay for the prefetch. */
const MIN_PREFETCH_ENTRIES = 8

/** Cache entries that are due at the same time, in the order in which they were added. */
interface Bucket {
  /** The cell of each key whose only timer is at that time. */
  readonly sharedCell: TimerCell
  readonly entries: Entry[]
  takenCount: number
}

/**
 * A priority queue of cache entries by time. Windows and joins give many keys the same time. Those share a bucket,
 * which is one node of the heap, so adding or taking one is an array access. A time that occurs once gets no bucket.
 */
export class TimerQueue {
  private readonly heap = new TimeHeap<Entry | Bucket>()
  /** A direct-mapped cache of recently added times. After a collision, a time may have several nodes in the heap. */
  private readonly recentTimes = new Float64Array(SLOT_COUNT).fill(NaN)
  private readonly recentBuckets = Array.from<Bucket | undefined>({ length: SLOT_COUNT })

  /** `prefetch` loads `WARM_SPAN` of `entries`, starting at index `from`, into the CPU cache. */
  constructor(private readonly prefetch: (entries: readonly Entry[], from: number) => void) {}

  /** The earliest time, or Infinity. */
  get firstTime(): number {
    return this.heap.firstTime
  }

  /** Returns the shared cell of `time`, if `entry` was added to a bucket. */
  add(time: number, entry: Entry): TimerCell | undefined {
    const slot = getSlot(time)
    if (this.recentTimes[slot] !== time) {
      this.recentTimes[slot] = time
      this.recentBuckets[slot] = undefined
      this.heap.push(time, entry)
      return undefined
    }
    const bucket = (this.recentBuckets[slot] ??= this.addBucket(time))
    bucket.entries.push(entry)
    return bucket.sharedCell
  }

  /** The queue must not be empty. */
  takeFirst(): Entry {
    const { heap } = this
    const bucket = heap.first!
    if (typeof bucket === 'number') return heap.takeFirst() as Entry
    const { entries } = bucket
    const index = bucket.takenCount++
    if (index % WARM_SPAN === 0 && entries.length >= MIN_PREFETCH_ENTRIES) this.prefetch(entries, index)
    if (bucket.takenCount === entries.length) {
      const slot = getSlot(heap.firstTime)
      if (this.recentBuckets[slot] === bucket) this.recentBuckets[slot] = undefined
      heap.takeFirst()
    }
    return entries[index]!
  }

  /** Removes and visits all entries, in no particular order. */
  drain(visit: (time: number, entry: Entry) => void): void {
    if (this.heap.first === undefined) return
    this.heap.forEach((time, node) => {
      if (typeof node === 'number') return visit(time, node)
      for (let index = node.takenCount; index < node.entries.length; index++) visit(time, node.entries[index]!)
    })
    this.heap.clear()
    this.recentBuckets.fill(undefined)
  }

  private addBucket(time: number): Bucket {
    const bucket = { sharedCell: TimerCell.createShared(time), entries: [], takenCount: 0 }
    this.heap.push(time, bucket)
    return bucket
  }
}

function getSlot(time: number): number {
  return Math.imul(time, HASH_MULTIPLIER) >>> (32 - SLOT_BITS)
}
