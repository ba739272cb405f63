/** Generates a condition that is true if the bytes at `p` equal `text`. compile-reader.ts defines the variables. */
export function generateMatch(text: string): string {
  const bytes = Buffer.from(text)
  if (bytes.length < 4) return Array.from(bytes, (byte, offset) => `b[p + ${offset}] === ${byte}`).join(' && ')
  const offsets = Array.from({ length: Math.ceil(bytes.length / 4) }, (_, word) => Math.min(word * 4, bytes.length - 4))
  const words = offsets.map((offset) => `v.getInt32(p + ${offset}, true) === ${bytes.readInt32LE(offset)}`)
  return `p + ${bytes.length} <= end && ${words.join(' && ')}`
}
