import { ByteReader } from '../../core/util/bytes.ts'
import { DIRECTORY_ROW, type GroupWriter, PAGE_ROW } from '../keyed/group-writer.ts'
import { type TimerIndexEntry, TimerIndexSegment } from './index-segment.ts'

const MAX_SHORT_SEGMENTS = 6

/** The timer index segments of one operator, domain and key group, and the rows that store them. */
export class TimerIndexDirectory {
  segments: TimerIndexSegment[] = []
  private nextId = 0
  private isStored = false

  constructor(
    private readonly prefix: number,
    private readonly domain: number,
    readonly group: number,
  ) {}

  writeField(out: GroupWriter): void {
    out.writeIndexField(this.prefix, DIRECTORY_ROW, this.domain)
  }

  writePageField(out: GroupWriter, segment: TimerIndexSegment, page: number): void {
    out.writeIndexField(this.prefix, PAGE_ROW, this.domain, segment.id, page)
  }

  load(bytes: Buffer): void {
    const input = new ByteReader(bytes)
    while (input.position < bytes.length) {
      const segment = new TimerIndexSegment(this.group, input.varint(), input.varint(), input.varint(), input.double())
      this.segments.push(segment)
      this.nextId = Math.max(this.nextId, segment.id + 1)
    }
    this.isStored = true
  }

  /** Writes `indexEntries` as a new segment, which it returns, and deletes the consumed pages. */
  save(
    indexEntries: TimerIndexEntry[],
    mayBeValid: (indexEntry: TimerIndexEntry) => boolean,
    out: GroupWriter,
  ): TimerIndexSegment | undefined {
    for (const segment of this.selectSegmentsToMerge(indexEntries.length)) {
      for (const indexEntry of segment.takeAll()) if (mayBeValid(indexEntry)) indexEntries.push(indexEntry)
    }
    for (const segment of this.segments) this.deleteUsedPages(segment, out)
    this.segments = this.segments.filter((segment) => segment.remaining > 0)
    const segment = indexEntries.length > 0 ? this.addSegment(indexEntries, out) : undefined
    this.writeRow(out)
    return segment
  }

  /** Selects segments of similar size, so that an entry is rewritten only a few times and the directory stays small. */
  private selectSegmentsToMerge(newEntryCount: number): TimerIndexSegment[] {
    const short = this.segments.filter((segment) => segment.isShort && segment.remaining > 0)
    if (newEntryCount === 0 || short.length < MAX_SHORT_SEGMENTS) return []
    short.sort((a, b) => a.remaining - b.remaining)
    let count = 1
    for (let total = newEntryCount + short[0]!.remaining; count < short.length; total += short[count++]!.remaining) {
      if (short[count]!.remaining > total) break
    }
    return short.slice(0, count)
  }

  private deleteUsedPages(segment: TimerIndexSegment, out: GroupWriter): void {
    for (; segment.firstStoredPage < segment.currentPage; segment.firstStoredPage++) {
      this.writePageField(out, segment, segment.firstStoredPage)
      out.noValue()
    }
  }

  private addSegment(indexEntries: TimerIndexEntry[], out: GroupWriter): TimerIndexSegment {
    indexEntries.sort((a, b) => a.time - b.time)
    const segment = TimerIndexSegment.of(this.group, this.nextId++, indexEntries)
    segment.pages.forEach((bytes, page) => {
      this.writePageField(out, segment, page)
      out.value(bytes!)
    })
    this.segments.push(segment)
    return segment
  }

  private writeRow(out: GroupWriter): void {
    const wasStored = this.isStored
    this.isStored = this.segments.length > 0
    if (!this.isStored && !wasStored) return
    this.writeField(out)
    if (!this.isStored) return out.noValue()
    const start = out.open()
    for (const segment of this.segments) {
      out.varint(segment.id)
      out.varint(segment.length)
      out.varint(segment.consumed)
      out.double(segment.time)
    }
    out.closeValue(start)
  }
}
