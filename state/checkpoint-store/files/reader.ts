import pLimit from 'p-limit'
import { getCapabilities } from '../../../core/util/capabilities.ts'
import { COMPRESSORS } from './compression.ts'
import { checkSection, decodeHeader, type FileHeader, getHeaderEnd, type Section } from './format.ts'
import { createDamageError, type StorageLocation } from './location.ts'

/** The size of the first read of a file, which covers all of a small file. */
const FIRST_READ_BYTES = 32 * 1024
/** Adjacent sections are read in one request, up to this size. */
const MAX_SPAN_BYTES = 512 * 1024
const MAX_CACHED_BYTES = 8 * 1024 * 1024
const CONCURRENT_READS = 32

interface Span {
  readonly offset: number
  length: number
  /** The key of its last section. */
  lastKey: number
}

export interface OpenFile {
  readonly name: string
  readonly header: FileHeader
  readonly start: Buffer
  readonly sections: ReadonlyMap<number, { readonly section: Section; readonly span: Span }>
}

/** Reads sections in few requests and verifies their checksums. It caches what it reads, so create one per task. */
export class FileReader {
  private readonly files = new Map<string, Promise<OpenFile>>()
  private readonly spans = new Map<Span, Promise<Buffer>>()
  private cachedBytes = 0
  /** The spans that were read, and that `takeSpans` has not returned. Undefined unless `keepsSpans` is set. */
  private untakenSpans: { readonly span: Span; readonly bytes: Buffer }[] | undefined
  private readonly limit = pLimit(CONCURRENT_READS)

  /** Set `keepsSpans` to use `takeSpans`. */
  constructor(
    readonly directory: StorageLocation,
    { keepsSpans = false } = {},
  ) {
    if (keepsSpans && getCapabilities(directory.storage).retainsNoBuffers) this.untakenSpans = []
  }

  open(name: string): Promise<OpenFile> {
    const file = this.files.get(name) ?? this.readHeader(name)
    this.files.set(name, file)
    return file
  }

  /** Returns the `content` field of the file's header. */
  async content<Content>(name: string): Promise<Content> {
    return (await this.open(name)).header.content as Content
  }

  /** The bytes may share memory with other sections. */
  async section(file: OpenFile, key: number): Promise<Buffer> {
    const found = file.sections.get(key)
    if (!found) throw createDamageError(this.directory, file.name, 'is not the file that its checkpoint refers to')
    const { section, span } = found
    const { offset, length } = section
    const stored =
      offset + length <= file.start.length
        ? file.start.subarray(offset, offset + length)
        : (await this.readSpan(file.name, span)).subarray(offset - span.offset, offset - span.offset + length)
    checkSection(stored, section, this.directory, file.name)
    const bytes = COMPRESSORS[file.header.compression].decompress(stored)
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
  }

  /** Returns buffers that hold only sections up to `lastKey`, for the caller to release. It must not read those again. */
  takeSpans(lastKey: number): Buffer[] {
    if (this.untakenSpans === undefined) return []
    const { taken = [], kept = [] } = Object.groupBy(this.untakenSpans, ({ span }) =>
      span.lastKey <= lastKey ? 'taken' : 'kept',
    )
    this.untakenSpans = kept
    for (const { span } of taken) if (this.spans.delete(span)) this.cachedBytes -= span.length
    return taken.map(({ bytes }) => bytes)
  }

  private async readHeader(name: string): Promise<OpenFile> {
    let start = await this.read(name, { offset: 0, length: FIRST_READ_BYTES })
    const end = getHeaderEnd(start, this.directory, name)
    if (end > start.length) start = await this.read(name, { offset: 0, length: end })
    const header = decodeHeader(start, this.directory, name)
    return { name, header, start, sections: groupIntoSpans(header.sections) }
  }

  private readSpan(name: string, span: Span): Promise<Buffer> {
    const cached = this.spans.get(span)
    if (cached) return cached
    const bytes = this.read(name, span).then((read) => {
      this.untakenSpans?.push({ span, bytes: read })
      return read
    })
    // A span of this size is a single section, so caching it would serve no other read.
    if (span.length > MAX_SPAN_BYTES) return bytes
    this.spans.set(span, bytes)
    this.cachedBytes += span.length
    if (this.untakenSpans !== undefined) return bytes
    for (const oldest of this.spans.keys()) {
      if (this.cachedBytes <= MAX_CACHED_BYTES) break
      this.spans.delete(oldest)
      this.cachedBytes -= oldest.length
    }
    return bytes
  }

  private async read(name: string, { offset, length }: Omit<Span, 'lastKey'>): Promise<Buffer> {
    const bytes = await this.limit(() => this.directory.storage.read(name, { offset, length }))
    if (!bytes) throw createDamageError(this.directory, name, 'is missing')
    return bytes
  }
}

function groupIntoSpans(sections: readonly Section[]): OpenFile['sections'] {
  let span: Span | undefined
  return new Map(
    sections.map((section) => {
      if (!span || span.length + section.length > MAX_SPAN_BYTES)
        span = { offset: section.offset, length: 0, lastKey: 0 }
      span.length += section.length
      span.lastKey = Math.max(span.lastKey, section.key)
      return [section.key, { section, span }]
    }),
  )
}
