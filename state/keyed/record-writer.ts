import type { Key } from '../../core/spi/state.ts'
import type { EncodedEntries } from './encoded-entries.ts'
import { type Entries, type Entry, getChangeBit, STORED } from './entries.ts'
import type { GroupWriter, GroupWriters } from './group-writer.ts'
import type { Layout } from './layout.ts'
import { RecordLog } from './record-log.ts'
import { startTracking, stopTracking, writeSection } from './sections.ts'

/** A larger record is kept in chunks, so that a small change to it is a small write. */
const MAX_INLINE_BYTES = 2048
/** A single item is always written whole. Its chunk serves only to make its size known before it is fetched. */
const MAX_INLINE_SINGLE_ITEM_BYTES = 8192

/** Writes the rows that bring the store up to date with a changed entry. */
export class RecordWriter {
  constructor(
    private readonly layout: Layout,
    private readonly entries: Entries,
    private readonly encodedEntries?: EncodedEntries,
  ) {}

  /** Returns the estimated size of the entry's cells. */
  write(entry: Entry, writers: GroupWriters): number {
    const { entries } = this
    const encodedLength = this.encodedEntries?.getEncodedLength(entry) ?? 0
    if (encodedLength > 0) return this.writeEncoded(entry, encodedLength, writers)
    const count = this.prune(entry)
    const flags = entries.getFlags(entry)
    if (count === 0 && !(flags & STORED)) return 0
    entries.setFlags(entry, count === 0 ? flags & ~STORED : flags | STORED)
    const key = entries.getKey(entry)
    const out = writers.of(this.layout.getKeyGroup(key))
    const log = entries.getLog(entry)
    if (count > 1 && log && this.appendChunk(entry, key, log, out)) return log.liveBytes
    if (log) entries.setLog(entry, undefined)
    const estimatedBytes =
      count === 0 ? this.writeTombstone(key, out) : this.writeWhole(entry, key, count, log !== undefined, out)
    if (log) this.deleteChunks(entry, key, log, out)
    return estimatedBytes
  }

  private writeEncoded(entry: Entry, length: number, writers: GroupWriters): number {
    const { entries } = this
    entries.setFlags(entry, entries.getFlags(entry) | STORED)
    const key = entries.getKey(entry)
    const out = writers.of(this.layout.getKeyGroup(key))
    out.writeHeadField(this.layout.prefix, key)
    // The row's length prefix is one more than its value, which is a chunk count of 0 and the sections.
    out.varint(length + 2)
    out.varint(0)
    return this.encodedEntries!.writeEncoded(entry, out)
  }

  /** Removes empty cells, and auxiliary ones if there are no others. Returns the number of items in those others. */
  private prune(entry: Entry): number {
    const { used, auxiliary } = this.layout
    let total = 0
    for (let position = 0; position < used.length; position++) {
      const cell = this.entries.get(entry, position)
      if (cell === undefined) continue
      const count = used[position]!.format.count(cell)
      if (count === 0) this.entries.set(entry, position, undefined)
      total += count
    }
    for (const { position, format } of auxiliary) {
      const cell = this.entries.get(entry, position)
      if (cell !== undefined) total -= format.count(cell)
    }
    if (total > 0) return total
    for (const { position } of auxiliary) if (position >= 0) this.entries.set(entry, position, undefined)
    return 0
  }

  private writeTombstone(key: Key, out: GroupWriter): number {
    out.writeHeadField(this.layout.prefix, key)
    out.noValue()
    return 0
  }

  /** Tries the layout that the record had before first, so that most records are encoded once. */
  private writeWhole(entry: Entry, key: Key, count: number, wasChunked: boolean, out: GroupWriter): number {
    const maxInlineBytes = count === 1 ? MAX_INLINE_SINGLE_ITEM_BYTES : MAX_INLINE_BYTES
    const rowStart = out.length
    if (!wasChunked) {
      const estimatedBytes = this.writeInline(entry, key, out)
      if (out.length - rowStart <= maxInlineBytes) return estimatedBytes
      out.length = rowStart
    }
    const log = new RecordLog()
    this.writeChunk(entry, key, log, out)
    if (wasChunked && out.length - rowStart <= maxInlineBytes) {
      out.length = rowStart
      stopTracking(this.entries, entry, this.layout)
      return this.writeInline(entry, key, out)
    }
    this.writeHead(entry, key, log, out)
    return log.liveBytes
  }

  private writeInline(entry: Entry, key: Key, out: GroupWriter): number {
    out.writeHeadField(this.layout.prefix, key)
    const start = out.open()
    out.varint(0)
    const estimatedBytes = this.writeSections(entry, undefined, out)
    out.closeValue(start)
    return estimatedBytes
  }

  /** Writes nothing and returns false if the record must be rewritten in full. */
  private appendChunk(entry: Entry, key: Key, log: RecordLog, out: GroupWriter): boolean {
    const rowStart = out.length
    this.writeChunk(entry, key, log, out)
    if (log.needsRewrite) {
      out.length = rowStart
      log.chunks--
      return false
    }
    this.writeHead(entry, key, log, out)
    return true
  }

  private writeChunk(entry: Entry, key: Key, log: RecordLog, out: GroupWriter): void {
    out.writeChunkField(this.layout.prefix, key, log.chunks)
    const start = out.open()
    this.writeSections(entry, log, out)
    out.closeValue(start)
    log.recordChunk()
  }

  private writeHead(entry: Entry, key: Key, log: RecordLog, out: GroupWriter): void {
    out.writeHeadField(this.layout.prefix, key)
    const start = out.open()
    out.varint(log.chunks)
    out.varint(log.totalBytes)
    out.closeValue(start)
    startTracking(this.entries, entry, this.layout, log)
  }

  private writeSections(entry: Entry, log: RecordLog | undefined, out: GroupWriter): number {
    const { used } = this.layout
    let estimatedBytes = 0
    out.encoder.begin()
    for (let position = 0; position < used.length; position++) {
      const isIncluded = log?.chunks
        ? this.entries.getFlags(entry) & getChangeBit(position)
        : this.entries.get(entry, position) !== undefined
      if (isIncluded) estimatedBytes += writeSection(this.entries, entry, used[position]!, out.encoder, log)
    }
    return estimatedBytes
  }

  /** Deletes the chunks of the old log that the new one, if any, has not overwritten. */
  private deleteChunks(entry: Entry, key: Key, old: RecordLog, out: GroupWriter): void {
    for (let chunk = this.entries.getLog(entry)?.chunks ?? 0; chunk < old.chunks; chunk++) {
      out.writeChunkField(this.layout.prefix, key, chunk)
      out.noValue()
    }
  }
}
