import type { GroupRows } from '../../core/spi/backend.ts'
import { retainLayout } from '../../core/util/retain-layout.ts'
import { RowReader, RowWriter } from '../../core/util/rows.ts'
import type { Key } from '../../core/spi/state.ts'
import { ValueEncoder } from '../codec/index.ts'
import { KEY_GROUPS } from '../key-groups.ts'

// The tags that follow the operator's prefix in a field. Part of the stored format: see docs/state-format.md.

export const HEAD_ROW = 0
export const CHUNK_ROW = 1
export const DIRECTORY_ROW = 2
export const PAGE_ROW = 3

/** Writes the rows of one key group, encoding fields and values in place. */
export class GroupWriter extends RowWriter {
  readonly encoder = new ValueEncoder(this)

  writeHeadField(prefix: number, key: Key): void {
    const start = this.openField(prefix, HEAD_ROW)
    this.encoder.writeNested(key, 0)
    this.close(start, 0)
  }

  writeChunkField(prefix: number, key: Key, chunk: number): void {
    const start = this.openField(prefix, CHUNK_ROW)
    this.encoder.writeNested(key, 0)
    this.varint(chunk)
    this.close(start, 0)
  }

  writeIndexField(prefix: number, tag: number, ...numbers: number[]): void {
    const start = this.openField(prefix, tag)
    for (const number of numbers) this.varint(number)
    this.close(start, 0)
  }

  /** Reserves a byte for a length prefix that is not known yet. Returns the offset at which the content starts. */
  open(): number {
    this.byte(0)
    return this.length
  }

  closeValue(start: number): void {
    this.close(start, 1)
  }

  private openField(prefix: number, tag: number): number {
    const start = this.open()
    this.varint(prefix)
    this.byte(tag)
    return start
  }

  private close(start: number, bias: number): void {
    const end = this.length
    const size = end - start + bias
    if (size < 0x80) {
      this.buffer[start - 1] = size
      return
    }
    let extra = 0
    for (let rest = size; rest >= 0x80; rest = Math.floor(rest / 0x80)) extra++
    this.reserve(8)
    this.buffer.copyWithin(start + extra, start, end)
    this.length = start - 1
    this.varint(size)
    this.length = end + extra
  }
}

/** Creates one writer per key group on demand. */
export class GroupWriters {
  private readonly writers = Array.from<GroupWriter | undefined>({ length: KEY_GROUPS })

  constructor(private readonly capacity = 256) {}

  of(group: number): GroupWriter {
    return (this.writers[group] ??= new GroupWriter(this.capacity))
  }

  finish(): GroupRows[] {
    return this.writers.flatMap((writer, group) => (writer?.length ? [{ group, rows: writer.view() }] : []))
  }
}

retainLayout([new GroupWriter(0), new GroupWriters(), new RowWriter(0), new RowReader(Buffer.alloc(0))])
