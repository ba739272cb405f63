import type { Rows } from '../../core/spi/backend.ts'
import { RowReader } from '../../core/util/rows.ts'
import type { Key } from '../../core/spi/state.ts'
import { ValueDecoder } from '../codec/index.ts'
import type { EncodedEntries } from './encoded-entries.ts'
import { type Entries, type Entry, STORED } from './entries.ts'
import { CHUNK_ROW, type GroupWriter, HEAD_ROW } from './group-writer.ts'
import type { Layout } from './layout.ts'
import { RecordLog } from './record-log.ts'
import { type ReadRows, requireValue, RowRequests } from './row-requests.ts'
import { readSections, startTracking } from './sections.ts'

const NO_BYTES = Buffer.alloc(0)

/** Called for each loaded entry, with the estimated size of its cells. */
type OnLoaded = (entry: Entry, estimatedBytes: number) => void
/** Called for a row that is not part of a record. `field` is positioned after the tag. */
type OnOtherRow = (tag: number, field: ValueDecoder, value: Buffer) => void
type Chunks = (Buffer | undefined)[]

/** Decodes one operator's rows into entries. */
export class RecordReader {
  private readonly decoder = new ValueDecoder(NO_BYTES)

  constructor(
    private readonly layout: Layout,
    private readonly entries: Entries,
    private readonly encodedEntries?: EncodedEntries,
  ) {}

  /** Reads all the operator's records among the rows of a key group, which may come in any order. */
  readGroup(rows: Rows, onLoaded: OnLoaded, onOtherRow?: OnOtherRow): void {
    const { decoder } = this
    const chunksByKey = new Map<Key, Chunks>()
    const large: [Entry, chunkCount: number][] = []
    for (const row = new RowReader(rows); row.next();) {
      if (!row.hasValue || decoder.begin(rows, row.fieldStart).varint() !== this.layout.prefix) continue
      const tag = decoder.byte()
      if (tag === HEAD_ROW) {
        const entry = this.entries.add(decoder.read() as Key)
        const chunkCount = this.readHead(entry, row, onLoaded)
        if (chunkCount > 0) large.push([entry, chunkCount])
      } else if (tag === CHUNK_ROW) {
        const key = decoder.read() as Key
        const chunks = chunksByKey.get(key) ?? []
        chunks[decoder.varint()] = row.value()
        chunksByKey.set(key, chunks)
      } else onOtherRow?.(tag, decoder, row.value()!)
    }
    for (const [entry, count] of large)
      onLoaded(entry, this.readChunks(entry, chunksByKey.get(this.entries.getKey(entry)) ?? [], count))
    decoder.begin(NO_BYTES, 0)
  }

  /**
   * Loads the empty entries in `list` from the store, in one round trip, or two if any record is chunked. Chunked
   * records are loaded in order up to a total of `maxBytes`, but at least one; the others stay empty.
   */
  async fetch(list: readonly Entry[], read: ReadRows, onLoaded: OnLoaded, maxBytes = Infinity): Promise<void> {
    const { prefix, getKeyGroup } = this.layout
    const heads = new RowRequests<Entry>(list.length)
    let key: Key
    const writeField = (out: GroupWriter): void => out.writeHeadField(prefix, key)
    for (const entry of list) heads.add(getKeyGroup((key = this.entries.getKey(entry))), entry, writeField)

    const large = new Map<Entry, { chunkCount: number; estimatedBytes: number }>()
    await heads.send(read, (entry, row) => {
      if (!row.hasValue) return onLoaded(entry, 0)
      const chunkCount = this.readHead(entry, row, onLoaded)
      if (chunkCount === 0) return
      // A head in format 1 ends after the chunk count.
      large.set(entry, { chunkCount, estimatedBytes: this.decoder.position < row.valueEnd ? this.decoder.varint() : 0 })
    })
    if (large.size === 0) return

    const chunksByEntry = new Map<Entry, Chunks>()
    const rest = new RowRequests<Chunks>()
    let totalBytes = 0
    for (const entry of list) {
      const head = large.get(entry)
      if (head === undefined) continue
      totalBytes += head.estimatedBytes
      if (totalBytes > maxBytes && chunksByEntry.size > 0) break
      const chunks: Chunks = []
      const largeKey = this.entries.getKey(entry)
      chunksByEntry.set(entry, chunks)
      for (let chunk = 0; chunk < head.chunkCount; chunk++) {
        rest.add(getKeyGroup(largeKey), chunks, (out) => out.writeChunkField(prefix, largeKey, chunk))
      }
    }
    await rest.send(read, (chunks, row) => chunks.push(row.value()))
    for (const [entry, chunks] of chunksByEntry) onLoaded(entry, this.readChunks(entry, chunks, chunks.length))
    this.decoder.begin(NO_BYTES, 0)
  }

  /** Returns the number of chunks. If it is 0, the head contains the record, which is then loaded. */
  private readHead(entry: Entry, row: RowReader, onLoaded: OnLoaded): number {
    this.entries.setFlags(entry, this.entries.getFlags(entry) | STORED)
    const chunkCount = this.decoder.begin(row.rows, row.valueStart).varint()
    if (chunkCount > 0) return chunkCount
    const estimatedBytes =
      this.encodedEntries?.readEncoded(entry, row.rows, this.decoder.position, row.valueEnd) ??
      readSections(this.entries, entry, this.layout, this.decoder, row.valueEnd, undefined)
    onLoaded(entry, estimatedBytes)
    return 0
  }

  private readChunks(entry: Entry, chunks: Chunks, count: number): number {
    const log = new RecordLog()
    while (log.chunks < count) {
      const bytes = requireValue(chunks[log.chunks], `part of a key of operator '${this.layout.operatorId}'`)
      readSections(this.entries, entry, this.layout, this.decoder.begin(bytes, 0), bytes.length, log)
      log.recordChunk()
    }
    startTracking(this.entries, entry, this.layout, log)
    return log.liveBytes
  }
}
