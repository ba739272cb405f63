// Encodes a number as its difference from a base. If that is a small integer, the encoding is little-endian with its
// length in the lowest bits: 0 for two bytes and 01 for four. Any other number is the byte 11 and then the double itself.

const MAX_ENCODED_LENGTH = 9
const DOUBLE_TAG = 0b11
const INITIAL_CAPACITY = 4096

/** Writes numbers to a buffer that it reuses. */
export class NumberWriter {
  private view = new DataView(new ArrayBuffer(INITIAL_CAPACITY))
  private length = 0

  write(value: number, base = 0): void {
    this.reserve(1)
    this.length = writeNumber(this.view, this.length, value, base)
  }

  /** Writes the rows of `rowLength` numbers from `start` to `end`, each number with the one above it as its base. */
  writeRows(numbers: readonly number[], start: number, end: number, rowLength: number): void {
    this.reserve(end - start)
    const { view } = this
    let { length } = this
    const secondRow = Math.min(start + rowLength, end) | 0
    for (let offset = start | 0; offset < secondRow; offset++) length = writeNumber(view, length, numbers[offset]!, 0)
    for (let offset = secondRow; offset < end; offset++)
      length = writeNumber(view, length, numbers[offset]!, numbers[offset - rowLength]!)
    this.length = length
  }

  /** Returns all that was written since the last call. The next write overwrites the result. */
  takeBytes(): Uint8Array {
    const bytes = new Uint8Array(this.view.buffer, 0, this.length)
    this.length = 0
    return bytes
  }

  private reserve(numberCount: number): void {
    const capacity = this.length + numberCount * MAX_ENCODED_LENGTH
    if (capacity <= this.view.byteLength) return
    // A copy, since once any buffer has been detached, V8 adds a check to every typed array access of the thread.
    const bytes = new Uint8Array(2 * capacity)
    bytes.set(new Uint8Array(this.view.buffer, 0, this.length))
    this.view = new DataView(bytes.buffer)
  }
}

/** Reads what `NumberWriter` wrote, given the same bases. It throws a RangeError past the end of its input. */
export class NumberReader {
  private readonly bytes: Buffer
  private position = 0

  /** It reads without a `DataView`, since creating one would cost more than reading a small group. */
  constructor(bytes: Uint8Array) {
    this.bytes = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes)
  }

  read(base = 0): number {
    const { bytes, position } = this
    const firstBytes = bytes.readInt16LE(position)
    if ((firstBytes & 1) === 0) {
      this.position += 2
      return base + (firstBytes >> 1)
    }
    const isDouble = (firstBytes & DOUBLE_TAG) === DOUBLE_TAG
    this.position += isDouble ? MAX_ENCODED_LENGTH : 4
    return isDouble ? bytes.readDoubleLE(position + 1) : base + (bytes.readInt32LE(position) >> 2)
  }

  readRows(numbers: number[], start: number, end: number, rowLength: number): void {
    for (let offset = start; offset < end; offset++)
      numbers[offset] = this.read(offset - start < rowLength ? 0 : numbers[offset - rowLength])
  }
}

/** Returns the position after the number. */
function writeNumber(view: DataView, position: number, value: number, base: number): number {
  const difference = (value - base) | 0
  if (base + difference === value && (value !== 0 || 1 / value > 0)) {
    if ((difference << 17) >> 17 === difference) {
      view.setInt16(position, difference << 1, true)
      return position + 2
    }
    if ((difference << 2) >> 2 === difference) {
      view.setInt32(position, (difference << 2) | 1, true)
      return position + 4
    }
  }
  view.setUint8(position, DOUBLE_TAG)
  view.setFloat64(position + 1, value, true)
  return position + MAX_ENCODED_LENGTH
}
