import { randomUUID } from 'node:crypto'
import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'

/** An append-only temporary file. It is unlinked when opened, so a crash leaves nothing. I/O is synchronous, as handlers are. */
export class SpillFile {
  private descriptor: number | undefined
  private size = 0

  /** Returns a function that reads `bytes` back, until `close` is called. */
  append(bytes: Uint8Array): () => Buffer {
    const { length } = bytes
    const position = this.size
    this.size += length
    transferBytes(length, (offset) => writeSync(this.open(), bytes, offset, length - offset, position + offset))
    return this.createReader(position, length)
  }

  /** Frees the disk space. A later `append` opens a new file. */
  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor)
    this.descriptor = undefined
    this.size = 0
  }

  private createReader(position: number, length: number): () => Buffer {
    return () => {
      const bytes = Buffer.allocUnsafe(length)
      transferBytes(length, (offset) => readSync(this.open(), bytes, offset, length - offset, position + offset))
      return bytes
    }
  }

  private open(): number {
    if (this.descriptor !== undefined) return this.descriptor
    const path = join(tmpdir(), `millrace-spill-${randomUUID()}`)
    this.descriptor = openSync(path, 'wx+', 0o600)
    unlinkSync(path)
    return this.descriptor
  }
}

function transferBytes(length: number, transfer: (offset: number) => number): void {
  try {
    for (let offset = 0; offset < length;) {
      const byteCount = transfer(offset)
      if (byteCount === 0) throw new Error(`unexpected end of file after ${offset} of ${length} bytes`)
      offset += byteCount
    }
  } catch (cause) {
    throw new MillraceError(
      'STORAGE_FAILED',
      `Cannot spill buffered records to ${tmpdir()}: ${getErrorMessage(cause)}. Set TMPDIR to a writable directory with free space`,
      { cause },
    )
  }
}
