import { createUnwritableError } from '../../core/formats/unwritable.ts'
import type { StagedBatch } from '../../core/spi/destination.ts'
import type { Connection } from './connection.ts'
import { parseRows } from './copy-text.ts'
import type { RowShape } from './row-encoder.ts'
import { describeMissingColumn, quoteIdentifier, type Table } from './table.ts'

type Fields = (string | null)[]

/** Consecutive rows of one shape. */
interface Run {
  readonly label: string
  readonly bytes: Buffer
}

/** Applies staged rows to the table, in the caller's transaction. Values travel as COPY data or as parameters. */
export class RowWriter {
  constructor(
    private readonly connection: Connection,
    private readonly table: Table,
    private readonly key: readonly string[] | undefined,
    /** An upsert sets all of these, so that a field which a record omits does not keep an earlier record's value. */
    private readonly writtenColumns: ReadonlySet<string>,
  ) {}

  /** Applies the rows from `start` up to but excluding `end`. Throws `OUTPUT_REFUSED` if the server refuses any. */
  async write(batch: StagedBatch, start: number, end: number): Promise<void> {
    const runs = splitIntoRuns(batch, start, end)
    if (this.key) {
      for (const [shape, rows] of this.selectLatestRows(runs, this.key)) await this.execute(shape, rows)
      return
    }
    for (const { label, bytes } of runs) {
      const shape = this.parseShape(label)
      if (shape.operation === 'write' && this.table.supportsCopy)
        await this.connection.queueCopy(`COPY ${this.table.sqlName} (${listColumns(shape.columns)}) FROM STDIN`, bytes)
      else await this.execute(shape, parseRows(bytes))
    }
  }

  /**
   * Returns the last row of each key, by shape, with the deletions first. Rows are sorted by key, so that subtasks
   * which write the same keys lock them in the same order.
   */
  private selectLatestRows(runs: readonly Run[], key: readonly string[]): [RowShape, Fields[]][] {
    const shapes = new Map<string, RowShape>()
    const latest = new Map<string, [RowShape, Fields]>()
    for (const { label, bytes } of runs) {
      const shape = shapes.getOrInsertComputed(label, () => this.parseShape(label))
      const keyIndexes = key.map((name) => shape.columns.indexOf(name))
      if (keyIndexes.includes(-1)) throw createUnwritableError(`It was staged without the key ${key.join(', ')}`)
      for (const fields of parseRows(bytes))
        latest.set(keyIndexes.map((index) => fields[index]).join('\0'), [shape, fields])
    }
    const rowsByShape = new Map<RowShape, Fields[]>()
    for (const keyText of [...latest.keys()].sort()) {
      const [shape, fields] = latest.get(keyText)!
      rowsByShape.getOrInsertComputed(shape, () => []).push(fields)
    }
    return [...rowsByShape].sort(([a], [b]) => a.operation.localeCompare(b.operation))
  }

  /** Sends one array of text for each column. */
  private async execute({ operation, columns }: RowShape, rows: readonly Fields[]): Promise<void> {
    const { sqlName } = this.table
    const arrays = columns.map((_, index) => `$${index + 1}::text[]`).join(', ')
    const casts = columns.map((name, index) => `c${index}::${this.table.columns.get(name)!.sqlType}`).join(', ')
    const select = `SELECT ${casts} FROM unnest(${arrays}) AS staged (${columns.map((_, index) => `c${index}`).join(', ')})`
    const statement =
      operation === 'delete'
        ? `DELETE FROM ${sqlName} WHERE (${listColumns(columns)}) IN (${select})`
        : `INSERT INTO ${sqlName} (${listColumns(columns)}) OVERRIDING SYSTEM VALUE ${select} ${this.getConflictClause(columns)}`
    await this.connection.query(
      statement,
      columns.map((_, index) => rows.map((fields) => fields[index])),
    )
  }

  private getConflictClause(columns: readonly string[]): string {
    const { key, table } = this
    if (!key) return ''
    const assignments = [...table.columns.keys()]
      .filter((name) => !key.includes(name) && (columns.includes(name) || this.writtenColumns.has(name)))
      .map((name) => `${quoteIdentifier(name)} = EXCLUDED.${quoteIdentifier(name)}`)
    return `ON CONFLICT (${listColumns(key)}) DO ${assignments.length === 0 ? 'NOTHING' : `UPDATE SET ${assignments.join(', ')}`}`
  }

  /** The table may have changed since the row was staged. */
  private parseShape(label: string): RowShape {
    const shape = JSON.parse(label) as RowShape
    const missing = shape.columns.find((name) => !this.table.columns.has(name))
    if (missing !== undefined) throw createUnwritableError(describeMissingColumn(this.table, missing))
    return shape
  }
}

function listColumns(names: readonly string[]): string {
  return names.map(quoteIdentifier).join(', ')
}

function splitIntoRuns(batch: StagedBatch, start: number, end: number): Run[] {
  const runs: Run[] = []
  for (let runStart = start, index = start; runStart < end; runStart = index) {
    const label = batch.getLabel(runStart)
    while (index < end && batch.getLabel(index) === label) index++
    runs.push({ label, bytes: batch.getBytes(runStart, index) })
  }
  return runs
}
