import type { ByteWriter } from '../../../core/util/bytes.ts'

/** Even, so that a field and its value are in the same pack. The Lua stack limit is 8,000. */
const STRINGS_PER_PACK = 2000

/** Above this, a native copy is faster although it needs a new view. */
const MAX_LOOP_COPY_BYTES = 256

const STR8 = 0xd9
const STR32 = 0xdb

/** Encodes byte strings as MessagePack, which a Lua script unpacks natively, in packs that fit the Lua stack. */
export class PackWriter {
  private count = 0
  private starts: number[] = []

  constructor(private readonly out: ByteWriter) {}

  add(source: DataView, start: number, end: number): void {
    const { out } = this
    if (this.count++ % STRINGS_PER_PACK === 0) this.starts.push(out.length)
    const size = end - start
    out.byte(size < 256 ? STR8 : STR32)
    for (let shift = size < 256 ? 0 : 24; shift >= 0; shift -= 8) out.byte(size >>> shift)
    if (size <= MAX_LOOP_COPY_BYTES) out.rawFromView(source, start, end)
    else out.raw(new Uint8Array(source.buffer, source.byteOffset + start, size))
  }

  /** Returns the packs of the strings added since the last call. */
  take(): Buffer[] {
    const { starts, out } = this
    this.starts = []
    this.count = 0
    return starts.map((start, index) => out.buffer.subarray(start, starts[index + 1] ?? out.length))
  }
}
