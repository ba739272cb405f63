import { copyBytes } from '../../core/util/bytes.ts'
import type { Layout } from '../keyed/layout.ts'
import type { GroupWriters } from '../keyed/group-writer.ts'
import { type ReadRows, requireValue, RowRequests } from '../keyed/row-requests.ts'
import { TimerIndexDirectory } from './index-directory.ts'
import type { TimerIndexEntry, TimerIndexSegment } from './index-segment.ts'
import { TimeHeap } from './time-heap.ts'

/** The checkpointed timer index entries of one operator and domain, merged in time order. */
export class TimerIndex {
  private readonly directories: Map<number, TimerIndexDirectory>
  private readonly heap = new TimeHeap<TimerIndexSegment>()
  /** The entries to add at the next `save`, for each key group whose directory has changed. */
  private readonly unsaved = new Map<number, TimerIndexEntry[]>()
  /** The segments whose pages may not be in the store yet. */
  private saving: TimerIndexSegment[] = []

  constructor(
    private readonly layout: Layout,
    domain: number,
    groups: readonly number[],
  ) {
    this.directories = new Map(groups.map((group) => [group, new TimerIndexDirectory(layout.prefix, domain, group)]))
  }

  /** A lower bound on the time of the earliest entry. */
  get firstTime(): number {
    return this.heap.firstTime
  }

  /** Whether `loadDue` must be called before `take` can return more entries. */
  get needsPages(): boolean {
    const segment = this.heap.first
    return segment !== undefined && segment.pages[segment.currentPage] === undefined
  }

  restoreDirectory(group: number, bytes: Buffer): void {
    const directory = this.directories.get(group)!
    directory.load(bytes)
    for (const segment of directory.segments) this.heap.push(segment.time, segment)
  }

  restorePage(group: number, segmentId: number, page: number, bytes: Buffer): void {
    this.directories.get(group)!.segments.find((segment) => segment.id === segmentId)!.pages[page] = copyBytes(bytes)
  }

  /** Loads the directories and the short segments. */
  async start(read: ReadRows): Promise<void> {
    const requests = new RowRequests<number>()
    for (const [group, directory] of this.directories) requests.add(group, group, (out) => directory.writeField(out))
    await requests.send(read, (group, row) => {
      if (row.hasValue) this.restoreDirectory(group, row.value()!)
    })
    await this.loadPages(read, (segment) => segment.isShort)
  }

  loadDue(read: ReadRows, until: number): Promise<void> {
    return this.loadPages(read, (segment) => segment.time <= until)
  }

  /** Consumes up to `limit` entries that are due by `until`, stopping at a page that is not in memory. */
  take(until: number, limit: number): TimerIndexEntry[] {
    const { heap } = this
    const indexEntries: TimerIndexEntry[] = []
    for (
      let segment = heap.first;
      segment && segment.time <= until && indexEntries.length < limit;
      segment = heap.first
    ) {
      if (segment.isOpen) {
        indexEntries.push({ time: segment.time, key: segment.take() })
        this.getUnsaved(segment.group)
      } else if (!segment.open()) break
      if (segment.remaining > 0) heap.replaceFirst(segment.time, segment)
      else heap.takeFirst()
    }
    return indexEntries
  }

  /** Adds an entry, which takes effect at the next `save`. */
  add(indexEntry: TimerIndexEntry): void {
    this.getUnsaved(this.layout.getKeyGroup(indexEntry.key)).push(indexEntry)
  }

  save(writers: GroupWriters, mayBeValid: (indexEntry: TimerIndexEntry) => boolean): void {
    this.saving = []
    if (this.unsaved.size === 0) return
    for (const [group, indexEntries] of this.unsaved) {
      const segment = this.directories.get(group)!.save(indexEntries, mayBeValid, writers.of(group))
      if (segment) this.saving.push(segment)
    }
    this.unsaved.clear()
    this.heap.clear()
    for (const { segments } of this.directories.values())
      for (const segment of segments) this.heap.push(segment.time, segment)
  }

  /** Reports that the store has the rows of the last `save`. */
  markApplied(): void {
    for (const segment of this.saving.splice(0)) segment.unload()
  }

  private getUnsaved(group: number): TimerIndexEntry[] {
    let indexEntries = this.unsaved.get(group)
    if (!indexEntries) this.unsaved.set(group, (indexEntries = []))
    return indexEntries
  }

  private loadPages(read: ReadRows, isIncluded: (segment: TimerIndexSegment) => boolean): Promise<void> {
    const requests = new RowRequests<[TimerIndexSegment, number]>()
    for (const [group, directory] of this.directories) {
      for (const segment of directory.segments.filter(isIncluded)) {
        for (const page of segment.listMissingPages()) {
          requests.add(group, [segment, page], (out) => directory.writePageField(out, segment, page))
        }
      }
    }
    return requests.send(read, ([segment, page], row) => {
      segment.pages[page] = copyBytes(requireValue(row.value(), 'a page of timers'))
    })
  }
}
