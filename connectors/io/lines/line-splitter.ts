import { ByteWriter } from '../../../core/util/bytes.ts'

const LF = 0x0a
const CR = 0x0d

/** Splits a sequence of chunks into lines. A line ends with LF, CRLF or CR. */
export class LineSplitter {
  /** The range in `bytes` of the line last found, excluding its terminator. */
  start = 0
  end = 0
  /** The bytes that were appended and not yet discarded. */
  bytes: Buffer = Buffer.alloc(0)
  /** The length of the prefix of `bytes` that belongs to consumed lines. */
  consumedBytes = 0
  private nextLineStart = 0
  /** The offsets at which the last searches for LF and CR stopped, so that no byte is scanned twice. */
  private nextLf = 0
  private nextCr = 0
  private readonly writer = new ByteWriter()

  /** Finds the first unconsumed line. If `hasEnded` is true, the last line needs no terminator. */
  findLine(hasEnded: boolean): boolean {
    const { bytes, consumedBytes } = this
    this.nextLf = this.search(LF, Math.max(this.nextLf, consumedBytes))
    this.nextCr = this.search(CR, Math.max(this.nextCr, consumedBytes))
    this.start = consumedBytes
    this.end = Math.min(this.nextLf, this.nextCr)
    if (this.nextLf === bytes.length && this.nextCr >= bytes.length - 1) {
      // A final CR may be half of a CRLF.
      this.nextLineStart = bytes.length
      return hasEnded && consumedBytes < bytes.length
    }
    this.nextLineStart = this.end + (this.nextLf === this.end + 1 ? 2 : 1)
    return true
  }

  consumeLine(): void {
    this.consumedBytes = this.nextLineStart
  }

  /** Removes the consumed lines from `bytes`. */
  discardConsumed(): void {
    const { writer, consumedBytes } = this
    if (consumedBytes === 0) return
    writer.buffer.copyWithin(0, consumedBytes, writer.length)
    writer.length -= consumedBytes
    this.nextLf -= consumedBytes
    this.nextCr -= consumedBytes
    this.consumedBytes = 0
    this.bytes = writer.view()
  }

  append(chunk: Buffer): void {
    this.writer.raw(chunk)
    this.bytes = this.writer.view()
  }

  private search(terminator: number, from: number): number {
    const { bytes } = this
    if (from === bytes.length || bytes[from] === terminator) return from
    const found = bytes.indexOf(terminator, from)
    return found === -1 ? bytes.length : found
  }
}
