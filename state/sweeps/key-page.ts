import type { Key } from '../../core/spi/state.ts'
import { getKeyRank, RANK_END } from './sweep-order.ts'

/** The estimated memory of the keys of one page. A larger key group takes several pages, and a scan for each. */
const MAX_PAGE_BYTES = 32 * 2 ** 20
const KEY_OVERHEAD_BYTES = 64
/** Exceeds the length of any page, and is small enough that a rank and an index fit one double. */
const INDEX_END = 2 ** 27

/** The distinct keys of one key group from one rank up to `endRank`, in order of rank. */
export interface KeyPage {
  readonly keys: readonly Key[]
  readonly ranks: readonly number[]
  readonly endRank: number
}

/** Collects the keys of a page in any order, and lowers its `endRank` whenever they exceed `maxBytes`. */
export class KeyPageBuilder {
  private endRank = RANK_END
  private keys: Key[] = []
  private ranks: number[] = []
  private byteCount = 0

  constructor(
    private readonly startRank: number,
    private readonly maxBytes = MAX_PAGE_BYTES,
  ) {}

  /** Ignores a key whose rank is outside the page. A key may be added more than once. */
  add(key: Key): void {
    const rank = getKeyRank(key)
    if (rank < this.startRank || rank >= this.endRank) return
    this.keys.push(key)
    this.ranks.push(rank)
    this.byteCount += KEY_OVERHEAD_BYTES + (typeof key === 'string' ? key.length : 0)
    if (this.byteCount > this.maxBytes && this.endRank - this.startRank > 1) this.halveRange()
  }

  build(): KeyPage {
    const order = new Float64Array(this.ranks.length)
    for (let index = 0; index < order.length; index++) order[index] = this.ranks[index]! * INDEX_END + index
    const keys: Key[] = []
    const ranks: number[] = []
    const keysOfRank = new Set<Key>()
    for (const packed of order.sort()) {
      const rank = Math.floor(packed / INDEX_END)
      const key = this.keys[packed - rank * INDEX_END]!
      if (rank === ranks.at(-1)) {
        if (keysOfRank.add(keys.at(-1)!).has(key)) continue
      } else if (keysOfRank.size > 0) keysOfRank.clear()
      keys.push(key)
      ranks.push(rank)
    }
    return { keys, ranks, endRank: this.endRank }
  }

  private halveRange(): void {
    const { keys } = this
    this.endRank = this.startRank + Math.floor((this.endRank - this.startRank) / 2)
    this.keys = []
    this.ranks = []
    this.byteCount = 0
    for (const key of keys) this.add(key)
  }
}
