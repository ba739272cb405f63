import { listDataFiles } from './files/names.ts'
import type { StorageLocation } from './files/location.ts'
import { FileReader } from './files/reader.ts'
import { type Checkpoint, listRequiredFiles, type Manifest } from './manifest.ts'

/** Tracks the files that the newest `count` checkpoints require, to determine which files are superseded. */
export class Retention {
  /** Newest first. */
  private readonly kept: { name: string; files: string[] }[] = []

  constructor(private readonly count: number) {}

  /** The names of the older manifests that the next checkpoint retains. */
  get names(): string[] {
    return this.kept.slice(0, this.count - 1).map(({ name }) => name)
  }

  /** Adds a previous owner's `newest` checkpoint, and those of its retained checkpoints that are still readable. */
  async inherit(directory: StorageLocation, newest: Checkpoint): Promise<void> {
    const reader = new FileReader(directory)
    const older = await Promise.allSettled(
      newest.manifest.retained
        .slice(0, Math.max(0, this.count - 2))
        .map(async (name) => ({ name, manifest: await reader.content<Manifest>(name) })),
    )
    for (const outcome of older.toReversed()) if (outcome.status === 'fulfilled') this.add(outcome.value)
    this.add(newest)
  }

  /**
   * Returns the files that are no longer required. A file that one checkpoint drops is never referenced by a later one.
   */
  add(checkpoint: Checkpoint): string[] {
    this.kept.unshift({ name: checkpoint.name, files: listRequiredFiles(checkpoint) })
    if (this.kept.length <= this.count) return []
    const dropped = this.kept.pop()!
    const needed = new Set(this.kept.at(-1)!.files)
    return dropped.files.filter((name) => !needed.has(name))
  }

  /** Returns the files of owners before `owner` that no retained checkpoint requires. */
  async listOrphanedFiles({ storage }: StorageLocation, owner: number): Promise<string[]> {
    const needed = new Set(this.kept.flatMap(({ files }) => files))
    const files = await listDataFiles(storage)
    return files.filter((file) => file.owner < owner && !needed.has(file.name)).map(({ name }) => name)
  }
}
