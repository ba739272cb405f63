// Confluent's wire format. The payload starts with a zero byte and a 32-bit schema id. Alternatively a header contains
// either those five bytes, or the byte 1 and a 16-byte GUID.

export const ID_BYTES = 5
const GUID_BYTES = 17

export const ID_HEADERS = { key: '__key_schema_id', value: '__value_schema_id' } as const

export function readId(bytes: Buffer, start: number, end: number): number {
  const id = (bytes[start + 1]! << 24) | (bytes[start + 2]! << 16) | (bytes[start + 3]! << 8) | bytes[start + 4]!
  if (end - start >= ID_BYTES && bytes[start] === 0 && id >= 0) return id
  throw new Error("not in the schema registry's format: it has no schema id")
}

export function readHeader(header: Buffer): { id: number | string; idSuffix: Buffer } {
  if (header[0] !== 1 || header.length < GUID_BYTES) {
    return { id: readId(header, 0, header.length), idSuffix: header.subarray(ID_BYTES) }
  }
  const id = header.toString('hex', 1, GUID_BYTES).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
  return { id, idSuffix: header.subarray(GUID_BYTES) }
}

export function encodeId(id: number): Buffer {
  const bytes = Buffer.alloc(ID_BYTES)
  bytes.writeInt32BE(id, 1)
  return bytes
}

export function encodeGuid(guid: string): Buffer {
  return Buffer.from(`01${guid.replaceAll('-', '')}`, 'hex')
}
