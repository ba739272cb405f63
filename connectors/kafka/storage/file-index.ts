// The state machine that the index topic replicates. Every client applies the same operations in the same order, so all
// agree on which creation of a name succeeded. docs/checkpoint-format.md specifies the operations.

/** The chunks of one upload in the data topic. The key of each is `ID/INDEX`. */
export interface Upload {
  readonly id: string
  readonly partition: number
  readonly chunkCount: number
}

export interface ChunkedContent {
  readonly partition: number
  readonly size: number
  /** The size of each chunk but the last. */
  readonly chunkBytes: number
  /** The offset of each chunk. */
  readonly offsets: readonly number[]
}

export interface FileEntry {
  /** The id of the operation that created the file, which is also that of its upload. */
  readonly id: string
  /** The bytes of a small file in base64, or else where its chunks are. */
  readonly content: string | ChunkedContent
}

export type IndexOperation =
  /** Precedes the chunks, so that those of a writer that crashes can be found. */
  | ({ readonly type: 'upload' } & Upload)
  | ({ readonly type: 'create'; readonly name: string } & FileEntry)
  | { readonly type: 'delete'; readonly id: string; readonly name: string }
  /** Marks an upload that has not become a file as garbage. */
  | { readonly type: 'abandon'; readonly id: string; readonly uploadId: string }
  /** Follows the tombstones of an upload's chunks. */
  | { readonly type: 'release'; readonly id: string; readonly uploadId: string }

export interface OperationResult {
  /** Set for `create`. `abandoned` means that the chunks may be deleted, so they must be uploaded again. */
  readonly status?: 'created' | 'exists' | 'abandoned'
  /** Chunks that no file refers to or ever will, which the writer of the operation must delete. */
  readonly garbage?: Upload
}

/** An upload that no file refers to. `timestamp` is that of the operation that registered it. */
export interface UnreferencedUpload extends Upload {
  readonly isGarbage: boolean
  readonly timestamp: number
}

export interface IndexSnapshot {
  readonly files: readonly (readonly [name: string, entry: FileEntry])[]
  readonly unreferenced: readonly UnreferencedUpload[]
}

/** The files of one job, and the uploads that are in progress or await deletion. */
export class FileIndex {
  readonly unreferenced = new Map<string, UnreferencedUpload>()
  private readonly filesByDirectory = new Map<string, Map<string, FileEntry>>()

  constructor(snapshot?: IndexSnapshot) {
    for (const [name, entry] of snapshot?.files ?? []) this.addFile(name, entry)
    for (const upload of snapshot?.unreferenced ?? []) this.unreferenced.set(upload.id, upload)
  }

  getFile(name: string): FileEntry | undefined {
    return this.filesByDirectory.get(getDirectory(name))?.get(name)
  }

  listFiles(directory: string): string[] {
    return [...(this.filesByDirectory.get(directory)?.keys() ?? [])]
  }

  /** The directories that directly contain a file. */
  listDirectories(): string[] {
    return [...this.filesByDirectory.keys()]
  }

  createSnapshot(): IndexSnapshot {
    const files = [...this.filesByDirectory.values()].flatMap((entries) => [...entries])
    return { files, unreferenced: [...this.unreferenced.values()] }
  }

  apply(operation: IndexOperation, timestamp: number): OperationResult {
    switch (operation.type) {
      case 'upload': {
        const { id, partition, chunkCount } = operation
        this.unreferenced.set(id, { id, partition, chunkCount, isGarbage: false, timestamp })
        return {}
      }
      case 'create':
        return this.createFile(operation.name, { id: operation.id, content: operation.content }, timestamp)
      case 'delete':
        return { garbage: this.deleteFile(operation.name, timestamp) }
      case 'abandon':
        return { garbage: this.markGarbage(this.unreferenced.get(operation.uploadId), timestamp) }
      case 'release':
        if (this.unreferenced.get(operation.uploadId)?.isGarbage) this.unreferenced.delete(operation.uploadId)
        return {}
    }
  }

  private createFile(name: string, entry: FileEntry, timestamp: number): OperationResult {
    const existing = this.getFile(name)
    // A producer that had to reset its sequence numbers can repeat a record.
    if (existing?.id === entry.id) return { status: 'created' }
    const upload = getUpload(entry)
    if (existing) return { status: 'exists', garbage: this.markGarbage(upload, timestamp) }
    if (upload && this.unreferenced.get(upload.id)?.isGarbage !== false)
      return { status: 'abandoned', garbage: this.markGarbage(upload, timestamp) }
    this.unreferenced.delete(entry.id)
    this.addFile(name, entry)
    return { status: 'created' }
  }

  private addFile(name: string, entry: FileEntry): void {
    this.filesByDirectory.getOrInsertComputed(getDirectory(name), () => new Map()).set(name, entry)
  }

  private deleteFile(name: string, timestamp: number): Upload | undefined {
    const directory = getDirectory(name)
    const entries = this.filesByDirectory.get(directory)
    const entry = entries?.get(name)
    if (!entries || !entry) return undefined
    entries.delete(name)
    if (entries.size === 0) this.filesByDirectory.delete(directory)
    return this.markGarbage(getUpload(entry), timestamp)
  }

  private markGarbage(upload: Upload | undefined, timestamp: number): Upload | undefined {
    if (upload) this.unreferenced.set(upload.id, { ...upload, isGarbage: true, timestamp })
    return upload
  }
}

function getUpload({ id, content }: FileEntry): Upload | undefined {
  if (typeof content === 'string') return undefined
  return { id, partition: content.partition, chunkCount: content.offsets.length }
}

function getDirectory(name: string): string {
  return name.slice(0, Math.max(name.lastIndexOf('/'), 0))
}
