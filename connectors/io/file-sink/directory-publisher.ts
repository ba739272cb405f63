import { existsSync } from 'node:fs'
import { rename, rm } from 'node:fs/promises'
import type { SinkContext } from '../../../core/spi/sink.ts'
import type { Part, PartFiles } from './part-files.ts'
import { createOutputExistsError, type IfExists, type Publisher } from './publisher.ts'

/** Publishes a part by renaming it. The parts of subtasks that a rescale removed are redistributed to the others. */
export class DirectoryPublisher implements Publisher {
  constructor(
    private readonly files: PartFiles,
    private readonly context: Pick<SinkContext, 'subtaskIndex' | 'parallelism' | 'log'>,
  ) {}

  ownsPart(part: Part): boolean {
    return part.subtask % this.context.parallelism === this.context.subtaskIndex
  }

  async start(ifExists: IfExists): Promise<void> {
    if (ifExists === 'append') return
    const existingParts = (await this.files.listPublished()).filter((part) => this.ownsPart(part))
    if (ifExists === 'fail' && existingParts.length > 0) throw createOutputExistsError(this.files.directory)
    for (const part of existingParts) await rm(this.files.getPublishedPath(part))
  }

  async resume(parts: Part[]): Promise<void> {
    for (const part of parts) {
      const path = this.files.getPublishedPath(part)
      if (existsSync(this.files.getStagedPath(part))) await this.publish([part])
      else if (!existsSync(path)) this.context.log.warn({ path }, `${path} is missing: it was either moved or lost`)
    }
  }

  async getLastRun(): Promise<number> {
    return (await this.files.listPublished()).at(-1)?.run ?? 0
  }

  async publish(sealed: Part[]): Promise<void> {
    for (const part of sealed) await rename(this.files.getStagedPath(part), this.files.getPublishedPath(part))
    if (sealed.length > 0) await this.files.sync()
  }
}
