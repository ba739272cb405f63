// Compares the PostgreSQL tables with the topic that receives the same stream, which checker.ts compares with the input.
import type { Event, KafkaRecord, Violation } from './checker.ts'

export interface TotalRow extends Event {
  total: number
}

/** `inserted` is in the order of insertion. `upserted` must hold the last record of each bucket. */
export function checkTables(
  totals: readonly KafkaRecord[],
  { inserted, upserted }: { inserted: TotalRow[]; upserted: TotalRow[] },
): Violation[] {
  const expected = totals.map(({ value }) => JSON.parse(value!) as TotalRow)
  const violations = [...compareRows('totals', expected, inserted)]
  const insertedByBucket = Map.groupBy(inserted, ({ bucket }) => bucket)
  const expectedByBucket = Map.groupBy(expected, ({ bucket }) => bucket)
  for (const [bucket, rows] of violations.length === 0 ? expectedByBucket : []) {
    const index = rows.findIndex(({ id }, rowIndex) => id !== insertedByBucket.get(bucket)![rowIndex]!.id)
    if (index >= 0) violations.push({ kind: 'reordering', detail: `table totals: bucket ${bucket}, row ${index}` })
  }
  const latest = Array.from(expectedByBucket.values(), (rows) => rows.at(-1)!)
  return [...violations, ...compareRows('latest_totals', latest, upserted)]
}

function* compareRows(table: string, expected: TotalRow[], found: TotalRow[]): Iterable<Violation> {
  const [expectedRows, foundRows] = [Map.groupBy(expected, describeRow), Map.groupBy(found, describeRow)]
  for (const row of expectedRows.keys())
    if (!foundRows.has(row)) yield { kind: 'loss', detail: `table ${table}: ${row}` }
  for (const [row, copies] of foundRows) {
    if (!expectedRows.has(row)) yield { kind: 'invention', detail: `table ${table}: ${row}` }
    else if (copies.length > 1) yield { kind: 'duplicate', detail: `table ${table}: ${row}` }
  }
}

function describeRow({ id, key, bucket, amount, total }: TotalRow): string {
  return JSON.stringify({ id, key, bucket, amount, total })
}
