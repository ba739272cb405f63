import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { getCapabilities } from '../../../core/util/capabilities.ts'
import type { Compression } from './compression.ts'
import { encodeFileParts, type SectionInput } from './format.ts'
import { createFileName, type FileKind } from './names.ts'

/** Writes the files of one task, such as a checkpoint or a compaction, and tracks their names and total size. */
export class FileWriter {
  readonly names: string[] = []
  bytes = 0

  constructor(
    private readonly storage: CheckpointStorage,
    private readonly compression: Compression,
    readonly owner: number,
    readonly checkpointId: number,
  ) {}

  createName(kind: FileKind): string {
    return createFileName(this.owner, this.checkpointId, kind)
  }

  /** `name` must come from `createName`. It is unique, so the file can exist only if storage retried this write. */
  async write(name: string, content: unknown, sections: readonly SectionInput[] = []): Promise<string> {
    const parts = encodeFileParts(content, sections, sections.length > 0 ? this.compression : 'none')
    this.names.push(name)
    for (const { length } of parts) this.bytes += length
    const { createFromParts } = getCapabilities(this.storage)
    await (createFromParts?.(name, parts) ?? this.storage.create(name, Buffer.concat(parts)))
    return name
  }

  /**
   * Deletes the written files, which no manifest may refer to. A file that cannot be deleted is left to a later
   * cleanup.
   */
  async discard(): Promise<void> {
    await Promise.allSettled(this.names.splice(0).map((name) => this.storage.delete(name)))
  }
}

/**
 * Creates the file `name` unless another process has. Returns whether this call did. The bytes of `file` must be
 * unique, to distinguish a write that storage retried from another process's.
 */
export async function createExclusive(storage: CheckpointStorage, name: string, file: Buffer): Promise<boolean> {
  return (await storage.create(name, file)) || (await storage.read(name))?.equals(file) === true
}
