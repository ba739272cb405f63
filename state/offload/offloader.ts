import { getSystemErrorCode } from '../../core/util/files.ts'
import type { Key } from '../../core/spi/state.ts'
import { ListCell, type ListFormat } from '../cells/list-cell.ts'
import type { MapCell } from '../cells/map-cell.ts'
import { FlatCell } from '../cells/flat-cell.ts'
import type { Entry } from '../keyed/entries.ts'
import type { KeyCache } from '../keyed/key-cache.ts'
import type { Layout } from '../keyed/layout.ts'
import type { OffloadedCell } from './offloaded-cell.ts'
import { OffloadedList } from './offloaded-list.ts'
import { OffloadedMap } from './offloaded-map.ts'
import { TemporaryFile } from './temporary-file.ts'

/** Limits per operator and subtask. Beyond them, the key that was offloaded first is evicted. */
const MAX_FILES = 256
const MAX_FILE_BYTES = 2 ** 31

interface Owner {
  readonly key: Key
  readonly position: number
}

/**
 * Moves large lists and maps to temporary files instead of evicting their keys. Handlers are synchronous, so an evicted
 * key is fetched in full even for one append, whereas a file can be read synchronously and on demand.
 */
export class Offloader {
  /** In the order in which they were last unloaded. */
  private readonly owners = new Map<OffloadedCell, Owner>()
  private hasFailed = false

  constructor(
    private readonly layout: Layout,
    private readonly cache: KeyCache,
  ) {}

  /**
   * `entry` must have no unsaved change. Returns false if a file could not be written, in which case it must be
   * evicted.
   */
  offload(entry: Entry): boolean {
    const { entries, budget } = this.cache
    const log = entries.getLog(entry)!
    try {
      for (let position = 0; position < this.layout.used.length; position++) {
        const cell = entries.get(entry, position)
        if (isOffloaded(cell)) this.unload(cell, { key: entries.getKey(entry), position })
        else if (cell instanceof FlatCell && !this.hasFailed && log.getLiveBytes(position) >= budget.minOffloadBytes) {
          entries.set(entry, position, this.createCell(cell, { key: entries.getKey(entry), position }))
        }
      }
      return true
    } catch (error) {
      if (!(error as NodeJS.ErrnoException).syscall) throw error
      if (!this.hasFailed) budget.onOffloadFailure(getSystemErrorCode(error))
      this.hasFailed = true
      return false
    }
  }

  /** Closes the files of cells that were replaced or evicted. */
  closeUnused(): void {
    const { cache } = this
    for (const [cell, { key, position }] of this.owners) {
      if (cache.entries.get(cache.find(key), position) === cell) continue
      cell.close()
      this.owners.delete(cell)
    }
  }

  /** The keys to evict so that the files are within their limits. The newest is always kept. */
  getExcessKeys(): Key[] {
    const excess: Key[] = []
    let totalBytes = 0
    for (const [index, [cell, { key }]] of [...this.owners].reverse().entries()) {
      totalBytes += cell.fileBytes
      if (index >= MAX_FILES || (index > 0 && totalBytes > MAX_FILE_BYTES)) excess.push(key)
    }
    return excess
  }

  close(): void {
    for (const cell of this.owners.keys()) cell.close()
    this.owners.clear()
  }

  private unload(cell: OffloadedCell, owner: Owner): void {
    if (cell.residentFraction === 0) return
    cell.unload()
    this.owners.delete(cell)
    this.owners.set(cell, owner)
  }

  private createCell(source: FlatCell, owner: Owner): OffloadedCell {
    const format = this.layout.used[owner.position]!.format as ListFormat
    const onLoad = (): void => this.cache.updateEntrySize(this.cache.find(owner.key))
    const file = new TemporaryFile()
    try {
      const cell =
        source instanceof ListCell
          ? new OffloadedList(source, format, file, onLoad)
          : new OffloadedMap(source as MapCell, format.item, file, onLoad)
      this.owners.set(cell, owner)
      return cell
    } catch (error) {
      file.close()
      throw error
    }
  }
}

export function isOffloaded(cell: unknown): cell is OffloadedCell {
  return cell instanceof OffloadedList || cell instanceof OffloadedMap
}
