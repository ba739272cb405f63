import { copyBytes } from '../../core/util/bytes.ts'
export type Binary = ArrayBuffer | ArrayBufferView

/** An index in this array is part of the stored format. */
const TYPES = [
  Buffer,
  ArrayBuffer,
  DataView,
  Uint8Array,
  Uint8ClampedArray,
  Int8Array,
  Uint16Array,
  Int16Array,
  Uint32Array,
  Int32Array,
  Float32Array,
  Float64Array,
  BigUint64Array,
  BigInt64Array,
]
const BUFFER = 0
const ARRAY_BUFFER = 1
const TYPE_BY_NAME = new Map(TYPES.map(({ name }, type) => [name, type]))

export function getBinaryType(value: object): number | undefined {
  return Buffer.isBuffer(value) ? BUFFER : TYPE_BY_NAME.get(value.constructor.name)
}

/** Returns a Buffer that shares the memory of `value`. */
export function asBuffer(value: Binary): Buffer {
  if (Buffer.isBuffer(value)) return value
  return ArrayBuffer.isView(value) ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : Buffer.from(value)
}

export function createBinary(type: number, source: Uint8Array): Binary {
  if (type === BUFFER) return copyBytes(source)
  const { buffer } = new Uint8Array(source)
  if (type === ARRAY_BUFFER) return buffer
  return new (TYPES[type] as new (buffer: ArrayBuffer) => ArrayBufferView)(buffer)
}

/** A view of `buffer`, with no copy made. `type` must not be that of an `ArrayBuffer`. */
export function createView(type: number, buffer: ArrayBuffer, byteOffset: number, byteLength: number): Binary {
  if (type === BUFFER) return Buffer.from(buffer, byteOffset, byteLength)
  const View = TYPES[type] as { BYTES_PER_ELEMENT?: number; new (...args: [ArrayBuffer, number, number]): Binary }
  return new View(buffer, byteOffset, byteLength / (View.BYTES_PER_ELEMENT ?? 1))
}
