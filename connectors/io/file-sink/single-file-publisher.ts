import { createReadStream, createWriteStream, existsSync } from 'node:fs'
import { appendFile, rm, stat, truncate } from 'node:fs/promises'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { MillraceError } from '../../../core/util/errors.ts'
import type { SinkContext } from '../../../core/spi/sink.ts'
import { UNSEALED, type Part, type PartFiles } from './part-files.ts'
import { createOutputExistsError, type IfExists, type Publisher } from './publisher.ts'

/**
 * Subtask 0 copies the parts of all subtasks into one file. The checkpoint determines each part's offset, so the copy
 * is idempotent, and no part is deleted until all parts of that checkpoint are durable.
 */
export class SingleFilePublisher implements Publisher {
  size: number | undefined

  constructor(
    private readonly path: string,
    private readonly files: PartFiles,
    private readonly context: Pick<SinkContext, 'subtaskIndex' | 'log'>,
  ) {}

  ownsPart(): boolean {
    return this.context.subtaskIndex === 0
  }

  async start(ifExists: IfExists): Promise<void> {
    if (!this.ownsPart()) return
    this.size = await this.readFileSize()
    if (this.size === 0) return
    if (ifExists === 'append') return this.terminateLastLine(this.size)
    if (ifExists === 'fail') throw createOutputExistsError(this.path)
    await truncate(this.path)
    this.size = 0
  }

  async resume(parts: Part[], savedSize = 0): Promise<void> {
    if (!this.ownsPart()) return
    const { path } = this
    this.size = await this.readFileSize()
    if (parts.length > 0 && parts.every((part) => existsSync(this.files.getStagedPath(part)))) {
      const sizes = await Promise.all(parts.map(async (part) => (await stat(this.files.getStagedPath(part))).size))
      if (this.size < savedSize || this.size > sizes.reduce((sum, size) => sum + size, savedSize))
        throw this.createFileChangedError()
      await this.copyParts(parts, savedSize)
    } else if (this.size < savedSize + parts.length) {
      this.context.log.warn({ path }, `${path} is missing earlier output, which was either moved or lost`)
    }
  }

  async publish(_sealed: Part[], run: number, checkpoint: number): Promise<void> {
    if (this.size === undefined) return
    const parts = (await this.files.listStaged()).filter(
      (part) => part.run === run && part.checkpoint !== UNSEALED && part.checkpoint <= checkpoint,
    )
    if (parts.length === 0) return
    if ((await this.readFileSize()) !== this.size) throw this.createFileChangedError()
    await this.copyParts(parts, this.size)
  }

  private async copyParts(parts: Part[], start: number): Promise<void> {
    for (const part of parts) {
      const output = createWriteStream(this.path, { flags: 'r+', start, flush: true })
      await pipeline(createReadStream(this.files.getStagedPath(part)), output)
      start += output.bytesWritten
    }
    this.size = start
    for (const part of parts) await rm(this.files.getStagedPath(part))
  }

  /** Appends a line terminator if the file lacks one, so that the first record starts on a new line. */
  private async terminateLastLine(size: number): Promise<void> {
    const last = await text(createReadStream(this.path, { start: size - 1 }))
    if (last === '\n' || last === '\r') return
    await appendFile(this.path, '\n', { flush: true })
    this.size = size + 1
  }

  /** Returns the file size in bytes. Creates the file if it is missing. */
  private async readFileSize(): Promise<number> {
    await appendFile(this.path, '')
    return (await stat(this.path)).size
  }

  private createFileChangedError(): MillraceError {
    return new MillraceError(
      'OUTPUT_REFUSED',
      `${this.path} was modified outside the job. Restore the content that the job wrote, and restart the job`,
    )
  }
}
