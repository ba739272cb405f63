import { copyViewBytes } from '../../core/util/bytes.ts'
import { warmed } from './warm.ts'

/** Identifies a block of an arena: its page, and its offset there in units of `ALIGNMENT`. */
export type Address = number
export const NO_ADDRESS: Address = 0

/** A block starts with the length of its contents. */
const HEADER_BYTES = 2
export const MAX_CONTENT_BYTES = 2048 - HEADER_BYTES

const ALIGNMENT_BITS = 2
const ALIGNMENT = 1 << ALIGNMENT_BITS
/**
 * `malloc` maps a page of 32 MiB separately, so it does not fragment the memory of short-lived buffers. Only the part in
 * use is resident.
 */
const OFFSET_BITS = 23
const OFFSET_MASK = (1 << OFFSET_BITS) - 1
const PAGE_BYTES = ALIGNMENT << OFFSET_BITS
/** Keeps an address a positive 32-bit integer. The pages total 8 GB. */
const MAX_PAGES = 2 ** (31 - OFFSET_BITS)
const CACHE_LINE_BYTES = 64
const MIN_FRAGMENTED_BYTES = 8 * 2 ** 20

/** Stores short byte strings outside the JavaScript heap. Each block size has a free list, linked through its blocks. */
export class ByteArena {
  /** Set when the arena grows although much memory is free, in blocks of other sizes. */
  isFragmented = false
  private readonly pages: Buffer[] = []
  private readonly views: DataView[] = []
  private readonly firstFreeByUnits = new Int32Array(getUnitCount(MAX_CONTENT_BYTES) + 1)
  private nextUnit = 1 << OFFSET_BITS
  private freeBytes = 0
  private totalBytes = 0

  get isFull(): boolean {
    return this.pages.length === MAX_PAGES
  }

  getPage(address: Address): Buffer {
    return this.pages[address >> OFFSET_BITS]!
  }

  /** Returns a view of the block's page. */
  getView(address: Address): DataView {
    return this.views[address >> OFFSET_BITS]!
  }

  /** Returns the offset of the block's contents in its page. */
  getStart(address: Address): number {
    return getOffset(address) + HEADER_BYTES
  }

  getLength(address: Address): number {
    return this.getView(address).getUint16(getOffset(address), true)
  }

  /** Stores `source[start, end)` in place of the block at `previous`, if any. Returns the new address. */
  store(previous: Address, source: DataView, start: number, end: number): Address {
    const length = end - start
    // The last block that was freed is allocated first, so contents of a similar length stay where they are.
    this.free(previous)
    const address = this.allocate(getUnitCount(length))
    const view = this.getView(address)
    const offset = getOffset(address)
    view.setUint16(offset, length, true)
    copyViewBytes(source, start, end, view, offset + HEADER_BYTES)
    return address
  }

  free(address: Address): void {
    if (address === NO_ADDRESS) return
    const unitCount = getUnitCount(this.getLength(address))
    this.getView(address).setInt32(getOffset(address), this.firstFreeByUnits[unitCount]!, true)
    this.firstFreeByUnits[unitCount] = address
    this.freeBytes += unitCount * ALIGNMENT
  }

  /** Prefetches the start of the first `count` blocks of `addresses` into the CPU cache. */
  warm(addresses: Int32Array, count: number): void {
    let sum = 0
    for (let index = 0; index < count; index++) {
      const address = addresses[index]!
      if (address === NO_ADDRESS) continue
      const page = this.getPage(address)
      const offset = getOffset(address)
      sum ^= page[offset]! ^ page[Math.min(offset + CACHE_LINE_BYTES, PAGE_BYTES - 1)]!
    }
    warmed.sum = sum
  }

  private allocate(unitCount: number): Address {
    const address = this.firstFreeByUnits[unitCount]!
    if (address === NO_ADDRESS) return this.append(unitCount)
    this.firstFreeByUnits[unitCount] = this.getView(address).getInt32(getOffset(address), true)
    this.freeBytes -= unitCount * ALIGNMENT
    return address
  }

  private append(unitCount: number): Address {
    const { pages } = this
    if (this.nextUnit + unitCount > 1 << OFFSET_BITS) {
      this.nextUnit = pages.length === 0 ? NO_ADDRESS + 1 : 0
      const page = Buffer.allocUnsafeSlow(PAGE_BYTES)
      pages.push(page)
      this.views.push(new DataView(page.buffer))
    }
    const address = ((pages.length - 1) << OFFSET_BITS) | this.nextUnit
    this.nextUnit += unitCount
    this.totalBytes += unitCount * ALIGNMENT
    this.isFragmented = this.freeBytes > Math.max(this.totalBytes / 3, MIN_FRAGMENTED_BYTES)
    return address
  }
}

function getOffset(address: Address): number {
  return (address & OFFSET_MASK) << ALIGNMENT_BITS
}

function getUnitCount(contentBytes: number): number {
  return (HEADER_BYTES + contentBytes + ALIGNMENT - 1) >> ALIGNMENT_BITS
}
