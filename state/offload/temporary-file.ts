import { randomUUID } from 'node:crypto'
import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'

/** An unlinked file, which the system deletes when the process exits. Its I/O is synchronous, like state handles. */
export class TemporaryFile {
  size = 0
  private descriptor: number | undefined

  constructor() {
    const path = join(tmpdir(), `millrace-${randomUUID()}`)
    this.descriptor = openSync(path, 'wx+', 0o600)
    unlinkSync(path)
  }

  /** Appends, unless `offset` is given. */
  write(bytes: Uint8Array, offset = this.size): void {
    for (let done = 0; done < bytes.length;) {
      done += writeSync(this.descriptor!, bytes, done, bytes.length - done, offset + done)
    }
    this.size = Math.max(this.size, offset + bytes.length)
  }

  read(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length)
    try {
      for (let done = 0; done < length;) {
        const count = readSync(this.descriptor!, bytes, done, length - done, offset + done)
        if (count === 0) throw new RangeError(`${length} bytes required at offset ${offset}, ${done} available`)
        done += count
      }
    } catch (cause) {
      const message = `Cannot read offloaded state from a temporary file in ${tmpdir()}: ${getErrorMessage(cause)}`
      throw new MillraceError('BACKEND_FAILED', `${message}. Check that disk, or set TMPDIR`, { cause })
    }
    return bytes
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor)
    this.descriptor = undefined
  }
}
