import { compressFrameSync, decompressFrameSync } from 'lz4-napi'
import { ByteReader } from '../../../../core/util/bytes.ts'
import type { Codec } from './index.ts'

const FRAME_MAGIC = 0x184d2204
const Flag = { dictionary: 0x01, contentChecksum: 0x04, contentSize: 0x08, blockChecksums: 0x10 }
const STORED_BLOCK = 0x80000000
const MAX_COMPRESSION_RATIO = 255

export const codec: Codec = {
  compress: (records) => compressFrameSync(records),
  decompress(compressed, maxBytes) {
    const { end, sizeBeforeLastBlock } = measureFrame(compressed)
    return sizeBeforeLastBlock > maxBytes ? undefined : decompressFrameSync(compressed.subarray(0, end))
  },
}

/** The library takes no limit, so the size is bounded from the block headers. Only the last block is not full. */
function measureFrame(frame: Buffer): { end: number; sizeBeforeLastBlock: number } {
  const reader = new ByteReader(frame)
  const readUint32 = (): number => frame.readUInt32LE(reader.skip(4))
  if (readUint32() !== FRAME_MAGIC) throw new Error('not an LZ4 frame')
  const flags = reader.byte()
  const blockLimit = 1 << (8 + 2 * ((reader.byte() >> 4) & 7))
  reader.skip((flags & Flag.contentSize ? 8 : 0) + (flags & Flag.dictionary ? 4 : 0) + 1)
  let sizeBeforeLastBlock = 0
  for (let last = 0, header = readUint32(); header !== 0; header = readUint32()) {
    const length = header & ~STORED_BLOCK
    reader.skip(length + (flags & Flag.blockChecksums ? 4 : 0))
    sizeBeforeLastBlock += last
    last = header & STORED_BLOCK ? length : Math.min(blockLimit, length * MAX_COMPRESSION_RATIO)
  }
  reader.skip(flags & Flag.contentChecksum ? 4 : 0)
  return { end: reader.position, sizeBeforeLastBlock }
}
