import { evaluateGeneratedCode } from './generate.ts'

/** Up to this length, creating a string in JavaScript is faster than a native call. */
export const MAX_SHORT_STRING_LENGTH = 40

/** Creates strings of one fixed length. */
type StringFactory = (codes: Uint8Array | Uint16Array, start: number) => string

const latin1Factories: (StringFactory | undefined)[] = Array.from({ length: MAX_SHORT_STRING_LENGTH + 1 })
const utf16Factories: (StringFactory | undefined)[] = Array.from({ length: MAX_SHORT_STRING_LENGTH + 1 })

/** One character for each byte. */
export function decodeLatin1(bytes: Buffer, start: number, end: number): string {
  const length = end - start
  if (length > MAX_SHORT_STRING_LENGTH) return bytes.toString('latin1', start, end)
  return (latin1Factories[length] ??= createStringFactory(length, 'bytes'))(bytes, start)
}

/** `unitBytes` is the memory of `units`. */
export function decodeUtf16(units: Uint16Array, unitBytes: Buffer, length: number): string {
  if (length > MAX_SHORT_STRING_LENGTH) return unitBytes.toString('utf16le', 0, length * 2)
  return (utf16Factories[length] ??= createStringFactory(length, 'units'))(units, 0)
}

/**
 * `name` makes the two kinds' source text differ, since V8 shares type feedback between functions with the same source.
 */
function createStringFactory(length: number, name: string): StringFactory {
  const codes = Array.from({ length }, (_, index) => `${name}[start + ${index}]`)
  return evaluateGeneratedCode(`return (${name}, start) => String.fromCharCode(${codes.join()})`)
}
