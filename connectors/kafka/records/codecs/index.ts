import type { Batch } from '../batch.ts'

/** Compresses the records of a batch, framed as Kafka's clients frame them. */
export interface Codec {
  compress(records: Buffer): Uint8Array | Promise<Uint8Array>
  /** Returns `undefined` instead of allocating much more than `maxBytes`. Throws if the bytes are corrupt. */
  decompress(compressed: Buffer, maxBytes: number): Buffer | undefined
}

/** In the order of their ids in a batch's attributes. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
/** The compression codec of record batches. */
export type Compression = (typeof COMPRESSIONS)[number]

const CODEC_LOADERS: Record<number, () => Promise<Codec>> = {
  1: async () => (await import('./zlib.ts')).gzipCodec,
  2: async () => (await import('./snappy.ts')).codec,
  3: async () => (await import('./lz4.ts')).codec,
  4: async () => (await import('./zlib.ts')).zstdCodec,
}

const loadedCodecs: (Codec | undefined)[] = []

export async function loadCodec(id: number): Promise<Codec> {
  return (loadedCodecs[id] ??= await CODEC_LOADERS[id]!())
}

/** Loads the codecs that `batches` use, so that they can be read synchronously. */
export async function loadBatchCodecs(batches: readonly Batch[]): Promise<void> {
  for (const { codecId } of batches) if (codecId in CODEC_LOADERS && !loadedCodecs[codecId]) await loadCodec(codecId)
}

export function getLoadedCodec(id: number): Codec {
  const codec = loadedCodecs[id]
  if (!codec) throw new Error(`codec ${id} is unknown`)
  return codec
}
