import { ByteWriter, copyBytes } from '../../core/util/bytes.ts'
import type { StateFormat } from '../cells/cell-format.ts'
import { ListCell, ListFormat } from '../cells/list-cell.ts'
import { MapCell } from '../cells/map-cell.ts'
import { asBuffer } from '../codec/binary.ts'
import { ValueDecoder, ValueEncoder } from '../codec/index.ts'

// The bytes of an operator state part are one complete cell, which may be empty, followed by any number of deltas. Each
// is a separate codec message.

export function writePart(cell: unknown, format: StateFormat): Buffer {
  return encodeCell(cell ?? (format instanceof ListFormat ? new ListCell(false) : new MapCell(false)), format, false)
}

/** Encodes the changes to a tracked cell. */
export function writeDelta(cell: unknown, format: StateFormat): Buffer {
  return encodeCell(cell, format, true)
}

export function readPart(part: Uint8Array, format: StateFormat): unknown {
  const bytes = asBuffer(part)
  const decoder = new ValueDecoder(bytes)
  const cell = format.read(decoder)
  while (decoder.position < bytes.length) format.read(decoder.begin(bytes, decoder.position), cell)
  return cell
}

/** Reused, since the page faults of a new buffer cost more than encoding a large part. A full collection frees it. */
let scratchReference: WeakRef<ByteWriter> | undefined

function encodeCell(cell: unknown, format: StateFormat, changesOnly: boolean): Buffer {
  const scratch = scratchReference?.deref() ?? new ByteWriter()
  scratchReference = new WeakRef(scratch)
  scratch.length = 0
  const encoder = new ValueEncoder(scratch)
  format.write(cell, encoder, changesOnly)
  return copyBytes(encoder.out.view())
}
