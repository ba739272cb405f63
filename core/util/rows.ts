import type { Rows } from '../spi/backend.ts'
import { ByteReader, ByteWriter } from './bytes.ts'

// A row is: varint field length, field, varint (value length + 1, or 0 for no value), value.

/** Builds rows. Each is a call of `field`, then one of `value` or `noValue`. */
export class RowWriter extends ByteWriter {
  field(source: Uint8Array, start = 0, end = source.length): void {
    this.varint(end - start)
    this.raw(source, start, end)
  }

  value(source: Uint8Array, start = 0, end = source.length): void {
    this.varint(end - start + 1)
    this.raw(source, start, end)
  }

  noValue(): void {
    this.byte(0)
  }
}

/** Iterates over rows without allocating. The positions locate the current row in `rows`. */
export class RowReader {
  rowStart = 0
  fieldStart = 0
  fieldEnd = 0
  hasValue = false
  valueStart = 0
  /** Also the end of the row. */
  valueEnd = 0
  private readonly reader: ByteReader

  constructor(readonly rows: Rows) {
    this.reader = new ByteReader(rows)
  }

  next(): boolean {
    const { reader } = this
    if (reader.position >= this.rows.length) return false
    this.rowStart = reader.position
    this.fieldStart = reader.skip(reader.varint())
    this.fieldEnd = reader.position
    const size = reader.varint()
    this.hasValue = size > 0
    this.valueStart = reader.skip(size > 0 ? size - 1 : 0)
    this.valueEnd = reader.position
    return true
  }

  field(): Buffer {
    return this.rows.subarray(this.fieldStart, this.fieldEnd)
  }

  value(): Buffer | undefined {
    return this.hasValue ? this.rows.subarray(this.valueStart, this.valueEnd) : undefined
  }
}
