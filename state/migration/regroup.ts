import type { Rows } from '../../core/spi/backend.ts'
import type { Key } from '../../core/spi/state.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { RowReader, RowWriter } from '../../core/util/rows.ts'
import { ValueDecoder } from '../codec/index.ts'
import { KEY_GROUPS } from '../key-groups.ts'
import { CHUNK_ROW, HEAD_ROW } from '../keyed/group-writer.ts'
import { TemporaryFile } from '../offload/temporary-file.ts'
import type { KeyGroupSelector } from '../partition-groups.ts'
import type { StateUpgrade } from '../snapshot.ts'

type ReadRows = (group: number) => Promise<Rows>

/** Reads the key groups of a checkpoint as an upgrade leaves them, with one key group in memory at a time. */
export class UpgradedRows implements Disposable {
  /** By new key group: where `file` holds the rows that move there. */
  private readonly movedRanges = new Map<number, { offset: number; length: number }[]>()
  private file: TemporaryFile | undefined
  private staging: Promise<void> | undefined

  constructor(
    private readonly upgrade: Pick<StateUpgrade, 'rewriteGroup' | 'keyGroupSelectors'>,
    private readonly readSavedRows: ReadRows,
  ) {}

  async read(group: number): Promise<Rows> {
    const { rewriteGroup, keyGroupSelectors } = this.upgrade
    const rows = await (keyGroupSelectors ? this.readRegrouped(group, keyGroupSelectors) : this.readSavedRows(group))
    return rewriteGroup && rows.length > 0 ? rewriteGroup(group, rows) : rows
  }

  [Symbol.dispose](): void {
    this.file?.close()
  }

  /** Omits the timer index of the regrouped operators, which `rewriteGroup` rebuilds. */
  private async readRegrouped(group: number, selectors: ReadonlyMap<number, KeyGroupSelector>): Promise<Rows> {
    await (this.staging ??= this.stageMovedRows(selectors))
    const rows = await this.readSavedRows(group)
    const out = new RowWriter(rows.length)
    const decoder = new ValueDecoder(rows)
    for (const row = new RowReader(rows); row.next();) {
      if (!selectors.has(decoder.begin(rows, row.fieldStart).varint())) out.raw(rows, row.rowStart, row.valueEnd)
    }
    for (const { offset, length } of this.movedRanges.get(group) ?? []) out.raw(this.file!.read(offset, length))
    return out.view()
  }

  private async stageMovedRows(selectors: ReadonlyMap<number, KeyGroupSelector>): Promise<void> {
    for (let group = 0; group < KEY_GROUPS; group++) {
      const rows = await this.readSavedRows(group)
      const writers = new Map<number, RowWriter>()
      const decoder = new ValueDecoder(rows)
      for (const row = new RowReader(rows); row.next();) {
        const selectGroup = selectors.get(decoder.begin(rows, row.fieldStart).varint())
        const tag = decoder.byte()
        if (!selectGroup || !row.hasValue || (tag !== HEAD_ROW && tag !== CHUNK_ROW)) continue
        const out = writers.getOrInsertComputed(selectGroup(decoder.read() as Key), () => new RowWriter())
        out.raw(rows, row.rowStart, row.valueEnd)
      }
      for (const [newGroup, out] of writers) this.stageRows(newGroup, out.view())
    }
  }

  private stageRows(group: number, rows: Rows): void {
    try {
      this.file ??= new TemporaryFile()
      this.movedRanges.getOrInsert(group, []).push({ offset: this.file.size, length: rows.length })
      this.file.write(rows)
    } catch (cause) {
      const message = `Cannot write the temporary file in which keys change their key group: ${getErrorMessage(cause)}`
      throw new MillraceError('STORAGE_FAILED', `${message}. Set TMPDIR to a writable directory with free space`, {
        cause,
      })
    }
  }
}
