import type { Environment, TableChange, TableKey } from 'millrace'
import { iterableSource } from 'millrace/io'

/** Adds a table whose source the test driver replaces. */
export function addTable<V = any, K extends TableKey = string>(env: Environment, id: string) {
  return env.fromTable(id, iterableSource<{ key: K; value: V | null }>([]))
}

/** Applies `changes` to an empty table. Throws at a change that leaves its row equal. */
export function toRows(changes: readonly unknown[]): Record<string, unknown> {
  const rows = new Map<string, unknown>()
  for (const { key, value } of changes as TableChange<unknown, unknown>[]) {
    const name = typeof key === 'string' ? key : JSON.stringify(key)
    if (JSON.stringify(rows.get(name) ?? null) === JSON.stringify(value)) throw new Error(`Row ${name} did not change`)
    if (value === null) rows.delete(name)
    else rows.set(name, value)
  }
  return Object.fromEntries(rows)
}
