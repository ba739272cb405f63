import type { GroupRows, Rows } from '../../core/spi/backend.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { RowReader } from '../../core/util/rows.ts'
import { KEY_GROUPS } from '../key-groups.ts'
import { type GroupWriter, GroupWriters } from './group-writer.ts'

const TYPICAL_FIELD_BYTES = 24
const SPARE_FIELDS = 10

/** Returns, for each request, the same fields in the same order with their values. */
export type ReadRows = (requests: readonly GroupRows[]) => Promise<Rows[]>

/** Yields the fields of all rows of a key group, in pages. A field may be yielded more than once. */
export type ScanFields = (group: number) => AsyncIterable<Rows>

/** Collects fields to read in one round trip. Each has a target, which `send` passes to `onRow` with its row. */
export class RowRequests<Target> {
  private readonly writers: GroupWriters
  private readonly targets: Target[][] = []

  /** `expectedCount` is the number of fields, which sizes the buffers. */
  constructor(expectedCount = 0) {
    this.writers = new GroupWriters(Math.ceil(expectedCount / KEY_GROUPS + SPARE_FIELDS) * TYPICAL_FIELD_BYTES)
  }

  add(group: number, target: Target, writeField: (out: GroupWriter, target: Target) => void): void {
    const out = this.writers.of(group)
    writeField(out, target)
    out.noValue()
    ;(this.targets[group] ??= []).push(target)
  }

  async send(read: ReadRows, onRow: (target: Target, row: RowReader) => void): Promise<void> {
    if (this.targets.length === 0) return
    const requests = this.writers.finish()
    const replies = await read(requests)
    requests.forEach(({ group }, index) => {
      const row = new RowReader(replies[index]!)
      for (const target of this.targets[group]!) {
        if (!row.next()) throw new MillraceError('BACKEND_FAILED', 'The state store returned fewer rows than asked for')
        onRow(target, row)
      }
    })
  }
}

/** Returns the `value` of a row that another row refers to. Throws `STALE_STATE` if it is missing. */
export function requireValue(value: Buffer | undefined, what: string): Buffer {
  if (value !== undefined) return value
  throw new MillraceError(
    'STALE_STATE',
    `The stored state lacks ${what}. If something else changed the state store, empty it: it is then rebuilt from ` +
      'the last checkpoint',
  )
}
