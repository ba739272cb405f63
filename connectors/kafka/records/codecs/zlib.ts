import { promisify } from 'node:util'
import { gunzipSync, gzip, zstdCompress, zstdDecompressSync } from 'node:zlib'
import { getSystemErrorCode } from '../../../../core/util/files.ts'
import type { Codec } from './index.ts'

export const gzipCodec: Codec = { compress: promisify(gzip), decompress: withOutputLimit(gunzipSync) }
export const zstdCodec: Codec = { compress: promisify(zstdCompress), decompress: withOutputLimit(zstdDecompressSync) }

function withOutputLimit(
  decompress: (bytes: Buffer, options: { maxOutputLength: number }) => Buffer,
): Codec['decompress'] {
  return (compressed, maxOutputLength) => {
    try {
      return decompress(compressed, { maxOutputLength })
    } catch (error) {
      if (getSystemErrorCode(error) === 'ERR_BUFFER_TOO_LARGE') return undefined
      throw error
    }
  }
}
