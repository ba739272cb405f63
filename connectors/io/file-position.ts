import { open, type FileHandle } from 'node:fs/promises'
import { Readable } from 'node:stream'
import { crc32 } from 'node:zlib'
import { MillraceError } from '../../core/util/errors.ts'
import { wrapFileError } from './file-errors.ts'
import { describeUnsupportedContent } from './lines/file-signature.ts'

const CHUNK_BYTES = 256 * 1024

/** The read position in a file. It is stored in checkpoints, so its property names are fixed. */
export interface FilePosition {
  path: string
  offset: number
  line: number
  /** CRC-32 of the bytes before `offset`, which detects a replaced or edited file. */
  checksum: number
}

export function createStartPosition(path: string): FilePosition {
  return { path, offset: 0, line: 0, checksum: 0 }
}

export function advancePosition(position: FilePosition, bytes: Buffer): FilePosition {
  return { ...position, offset: position.offset + bytes.length, checksum: crc32(bytes, position.checksum) }
}

/** Opens a stream of the bytes after `position`. Throws `INPUT_LOST` if the bytes before it have changed. */
export async function openAtPosition(position: FilePosition, signal: AbortSignal): Promise<Readable> {
  let file: FileHandle | undefined
  try {
    file = await open(position.path)
    const endsMidLine = await verifyPrefix(file, position, signal)
    const first = await readChunk(file)
    checkFirstChunk(first, position, endsMidLine)
    return createChunkStream(file, first, position)
  } catch (error) {
    await file?.close()
    throw wrapFileError('read', position.path, error)
  }
}

/** Reads up to `position` and verifies its checksum. Returns whether the last line read has no line terminator. */
async function verifyPrefix(file: FileHandle, position: FilePosition, signal: AbortSignal): Promise<boolean> {
  let verified = createStartPosition(position.path)
  let chunk: Buffer | undefined
  while (verified.offset < position.offset) {
    signal.throwIfAborted()
    chunk = await readChunk(file, position.offset - verified.offset)
    if (chunk.length === 0)
      throw createFileChangedError(position, `it now has ${verified.offset} bytes, of ${position.offset} read`)
    verified = advancePosition(verified, chunk)
  }
  if (verified.checksum !== position.checksum) throw createFileChangedError(position, 'it was replaced or edited')
  return chunk !== undefined && !isLineEnding(chunk.at(-1))
}

function checkFirstChunk(chunk: Buffer, position: FilePosition, endsMidLine: boolean): void {
  if (endsMidLine && chunk.length > 0 && !isLineEnding(chunk[0]))
    throw createFileChangedError(position, 'that line has grown')
  const unsupportedContent = position.offset === 0 && describeUnsupportedContent(chunk)
  if (unsupportedContent)
    throw new MillraceError('CORRUPT_INPUT', `Cannot read ${position.path}: it is ${unsupportedContent}`)
}

function createChunkStream(file: FileHandle, first: Buffer, position: FilePosition): Readable {
  async function* readChunks(): AsyncGenerator<Buffer> {
    let { offset } = position
    for (let chunk = first; chunk.length > 0; chunk = await readChunk(file)) {
      offset += chunk.length
      yield chunk
    }
    const stats = await file.stat()
    if (stats.isFile() && stats.size < offset) {
      throw new MillraceError(
        'INPUT_LOST',
        `${position.path} was truncated while it was read. Restore its original content`,
      )
    }
  }
  // The source reader gets the error from `stream.errored` in its next poll.
  return Readable.from(readChunks(), { objectMode: false, highWaterMark: CHUNK_BYTES })
    .on('error', () => {})
    .on('close', () => void file.close().catch(() => {}))
}

async function readChunk(file: FileHandle, limit = CHUNK_BYTES): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read({ buffer: Buffer.allocUnsafe(Math.min(limit, CHUNK_BYTES)) })
  return buffer.subarray(0, bytesRead)
}

function isLineEnding(byte: number | undefined): boolean {
  return byte === 0x0a || byte === 0x0d
}

function createFileChangedError({ path, line }: FilePosition, reason: string): MillraceError {
  return new MillraceError(
    'INPUT_LOST',
    `Cannot resume ${path} after line ${line}: ${reason}. ` +
      'Restore the original file, or restart with an empty checkpoint directory',
  )
}
