import { compressSync, uncompressSync } from 'snappy'
import { ByteReader } from '../../../../core/util/bytes.ts'
import type { Codec } from './index.ts'

// Java's client writes blocks in snappy-java's framing, librdkafka one bare block. Every client reads both.
const FRAMING_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1')
const FRAMING_HEADER_BYTES = 16

export const codec: Codec = {
  compress: (records) => compressSync(records),
  decompress(compressed, maxBytes) {
    const blocks = splitBlocks(compressed)
    const size = blocks.reduce((sum, block) => sum + new ByteReader(block).varint(), 0)
    if (!(size <= maxBytes)) return undefined
    const parts = blocks.map((block) => uncompressSync(block) as Buffer)
    return parts.length === 1 ? parts[0] : Buffer.concat(parts)
  },
}

function splitBlocks(compressed: Buffer): Buffer[] {
  if (!compressed.subarray(0, FRAMING_MAGIC.length).equals(FRAMING_MAGIC)) return [compressed]
  const blocks: Buffer[] = []
  for (const reader = new ByteReader(compressed, FRAMING_HEADER_BYTES); reader.position < compressed.length;) {
    const start = reader.skip(compressed.readUInt32BE(reader.skip(4)))
    blocks.push(compressed.subarray(start, reader.position))
  }
  return blocks
}
