import { constants, zstdCompressSync, zstdDecompressSync } from 'node:zlib'

export type Compression = 'none' | 'zstd'

interface Compressor {
  compress(bytes: Uint8Array): Uint8Array
  decompress(bytes: Uint8Array): Uint8Array
}

const FASTEST = { params: { [constants.ZSTD_c_compressionLevel]: 1 } }

export const COMPRESSORS: Record<Compression, Compressor> = {
  none: { compress: (bytes) => bytes, decompress: (bytes) => bytes },
  zstd: { compress: (bytes) => zstdCompressSync(bytes, FASTEST), decompress: (bytes) => zstdDecompressSync(bytes) },
}
