import { ByteWriter, copyBytes } from '../../core/util/bytes.ts'
import type { Key } from '../../core/spi/state.ts'
import { ValueDecoder, ValueEncoder } from '../codec/index.ts'

/** Part of the stored format. */
const ENTRIES_PER_PAGE = 128
/** A shorter segment stays in memory, to be merged with others. */
const MIN_LONG_SEGMENT_ENTRIES = 1024
const PAGES_PER_LOAD = 2

/** Indicates that `key` may have a timer at `time`. */
export interface TimerIndexEntry {
  readonly time: number
  readonly key: Key
}

const encoder = new ValueEncoder(new ByteWriter())
const decoder = new ValueDecoder(Buffer.alloc(0))

/**
 * Timer index entries of one key group, sorted by time and split into immutable pages. Entries are consumed in order.
 */
export class TimerIndexSegment {
  /** Undefined for a page that is consumed or not loaded. */
  readonly pages: (Buffer | undefined)[] = []
  /** The pages before this one have been deleted from the store. */
  firstStoredPage: number
  /** The offset of the next entry's key in the current page, or 0 if that page has not been opened. */
  private position = 0

  constructor(
    readonly group: number,
    readonly id: number,
    readonly length: number,
    public consumed: number,
    /** The time of the next entry. Only a lower bound while its page is not open. */
    public time: number,
  ) {
    this.firstStoredPage = this.currentPage
  }

  static of(group: number, id: number, sorted: readonly TimerIndexEntry[]): TimerIndexSegment {
    const segment = new TimerIndexSegment(group, id, sorted.length, 0, sorted[0]!.time)
    for (let start = 0; start < sorted.length; start += ENTRIES_PER_PAGE) {
      encoder.begin()
      encoder.out.length = 0
      for (const { time, key } of sorted.slice(start, start + ENTRIES_PER_PAGE)) {
        encoder.write(time)
        encoder.write(key)
      }
      segment.pages.push(copyBytes(encoder.out.view()))
    }
    return segment
  }

  get remaining(): number {
    return this.length - this.consumed
  }

  get isShort(): boolean {
    return this.length < MIN_LONG_SEGMENT_ENTRIES
  }

  /** The index of the next entry's page, or the page count once all entries are consumed. */
  get currentPage(): number {
    return this.remaining > 0 ? Math.floor(this.consumed / ENTRIES_PER_PAGE) : this.pageCount
  }

  private get pageCount(): number {
    return Math.ceil(this.length / ENTRIES_PER_PAGE)
  }

  /** Whether `time` is exact and `take` may be called. */
  get isOpen(): boolean {
    return this.position > 0
  }

  /** Opens the current page, which may increase `time`. Returns false if the page is not in memory. */
  open(): boolean {
    const page = this.pages[this.currentPage]
    if (page === undefined) return false
    decoder.begin(page, 0)
    for (let skipped = 2 * (this.consumed % ENTRIES_PER_PAGE); skipped > 0; skipped--) decoder.read()
    this.readTime()
    return true
  }

  /** Consumes the next entry and returns its key. */
  take(): Key {
    const page = this.currentPage
    const key = decoder.begin(this.pages[page]!, this.position).read() as Key
    this.consumed++
    if (this.currentPage === page) this.readTime()
    else {
      this.pages[page] = undefined
      this.position = 0
    }
    return key
  }

  /** Consumes all entries of a short segment. */
  *takeAll(): Iterable<TimerIndexEntry> {
    while (this.remaining > 0) {
      if (!this.isOpen) this.open()
      yield { time: this.time, key: this.take() }
    }
  }

  /** Yields the pages to fetch before more entries can be consumed. */
  *listMissingPages(): Iterable<number> {
    const end = this.isShort ? this.pageCount : Math.min(this.pageCount, this.currentPage + PAGES_PER_LOAD)
    for (let page = this.currentPage; page < end; page++) if (this.pages[page] === undefined) yield page
  }

  /** Releases the later pages of a long segment, which can be fetched from the store again. */
  unload(): void {
    if (!this.isShort) this.pages.fill(undefined, this.currentPage + 1)
  }

  private readTime(): void {
    this.time = decoder.read() as number
    this.position = decoder.position
  }
}
