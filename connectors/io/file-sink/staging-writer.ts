import { mkdir, open, rename, rm, type FileHandle } from 'node:fs/promises'
import { unionListState } from '../../../core/api/state-descriptors.ts'
import type { SinkContext, SinkWriter } from '../../../core/spi/sink.ts'
import { wrapFileError } from '../file-errors.ts'
import type { LineEncoder } from './line-encoder.ts'
import { sortParts, UNSEALED, type Part, type PartFiles } from './part-files.ts'
import type { IfExists, Publisher, FileSinkState } from './publisher.ts'

/** Union state, so that after a rescale each subtask can distinguish checkpointed staged files from orphaned ones. */
export const state = { output: unionListState<FileSinkState>() }

/** The two-phase commit: writes to a hidden file, seals it at the barrier, and publishes it after the commit. */
export class StagingWriter<T> implements SinkWriter<T> {
  private run = 0
  private file: FileHandle | undefined
  private sealed: Part[] = []
  private lastOperation: Promise<unknown> = Promise.resolve()

  constructor(
    private readonly target: string,
    private readonly lines: LineEncoder<T>,
    private readonly files: PartFiles,
    private readonly publisher: Publisher,
    private readonly context: SinkContext<typeof state>,
  ) {}

  open(ifExists: IfExists): Promise<void> {
    const { files, publisher } = this
    const saved = this.context.state.output.get()
    const selectOwnedParts = (parts: Part[]): Part[] => sortParts(parts.filter((part) => publisher.ownsPart(part)))
    return this.enqueueOperation(async () => {
      await mkdir(files.directory, { recursive: true })
      const size = saved.find((output) => output.size !== undefined)?.size
      if (saved.length === 0) await publisher.start(ifExists)
      else await publisher.resume(selectOwnedParts(saved.flatMap((output) => output.parts)), size)
      // No subtask writes before all have opened, so the remaining staged files are orphans of an earlier run.
      for (const part of selectOwnedParts(await files.listStaged())) await rm(files.getStagedPath(part))
      this.run = Math.max((await publisher.getLastRun?.()) ?? 0, ...saved.map((output) => output.run)) + 1
    })
  }

  write(value: T): void {
    this.lines.add(value)
  }

  flush(): Promise<void> | undefined {
    return this.lines.isEmpty
      ? undefined
      : this.lines.take().then((bytes) => this.enqueueOperation(() => this.stage(bytes)))
  }

  snapshotState(checkpoint: number): Promise<void> {
    return this.enqueueOperation(async () => {
      if (this.file) await this.seal(this.file, this.createPart(checkpoint))
      this.context.state.output.update([{ run: this.run, parts: this.sealed, size: this.publisher.size }])
    })
  }

  checkpointCommitted(checkpoint: number): Promise<void> {
    return this.enqueueOperation(async () => {
      const committed = this.sealed.filter((part) => part.checkpoint <= checkpoint)
      await this.publisher.publish(committed, this.run, checkpoint)
      this.sealed = this.sealed.slice(committed.length)
    })
  }

  /** Keeps sealed parts, because their checkpoint may have committed. */
  async close(): Promise<void> {
    await this.lastOperation.catch(() => {})
    if (!this.file) return
    await this.file.close()
    await rm(this.files.getStagedPath(this.createPart(UNSEALED)), { force: true })
  }

  private async stage(bytes: Buffer): Promise<void> {
    this.file ??= await open(this.files.getStagedPath(this.createPart(UNSEALED)), 'w')
    await this.file.appendFile(bytes)
  }

  private async seal(file: FileHandle, part: Part): Promise<void> {
    await file.sync()
    await file.close()
    this.file = undefined
    await rename(this.files.getStagedPath(this.createPart(UNSEALED)), this.files.getStagedPath(part))
    await this.files.sync()
    this.sealed.push(part)
  }

  private createPart(checkpoint: number): Part {
    return { run: this.run, checkpoint, subtask: this.context.subtaskIndex }
  }

  /**
   * Runs operations in order, so that a snapshot follows the previous publish. After one fails, all later ones fail.
   */
  private async enqueueOperation(operation: () => Promise<void>): Promise<void> {
    this.lastOperation = this.lastOperation.then(operation)
    await this.lastOperation.catch((error: unknown) => {
      throw wrapFileError('write', this.target, error)
    })
  }
}
