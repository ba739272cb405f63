import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import type { BackendDescriptor, GroupWrite, Rows, StateStore } from '../../core/spi/backend.ts'
import { RowReader, RowWriter } from '../../core/util/rows.ts'
import { openStore } from '../backends/open.ts'
import { listKeyGroups } from '../key-groups.ts'

/** A field and its value, if any, as Latin-1 strings. */
export type Row = [field: string, value?: string]

export const ALL_GROUPS = listKeyGroups(0, 1)

const ignore = (): void => {}

export function toRows(rows: readonly Row[]): Rows {
  const out = new RowWriter()
  for (const [field, value] of rows) {
    out.field(Buffer.from(field, 'latin1'))
    if (value === undefined) out.noValue()
    else out.value(Buffer.from(value, 'latin1'))
  }
  return out.view()
}

export function fromRows(rows: Rows): Row[] {
  const result: Row[] = []
  for (const row = new RowReader(rows); row.next();) {
    const field = row.field().toString('latin1')
    result.push(row.hasValue ? [field, row.value()!.toString('latin1')] : [field])
  }
  return result
}

export function createWrite(
  group: number,
  expectedStamp: string | undefined,
  version: string,
  rows: readonly Row[],
): GroupWrite {
  return { group, expectedStamp, stamp: version, rows: toRows(rows), replace: false }
}

/** Asserts that reading the fields of `rows` returns `rows` and `version`. */
export async function assertReads(
  store: StateStore,
  group: number,
  version: string | undefined,
  rows: Row[],
): Promise<void> {
  const replies = await store.read([{ group, rows: toRows(rows.map(([field]) => [field])) }])
  assert.deepEqual(
    replies.map((reply) => [reply.stamp, fromRows(reply.rows)]),
    [[version, rows]],
  )
}

/** Asserts that a scan returns exactly `rows`, and `version` on every page. */
export async function assertScans(
  store: StateStore,
  group: number,
  version: string | undefined,
  rows: Row[],
): Promise<void> {
  const versions = new Set<string | undefined>()
  const found = new Map<string, string | undefined>()
  for await (const page of store.scan(group)) {
    versions.add(page.stamp)
    for (const [field, value] of fromRows(page.rows)) found.set(field, value)
  }
  assert.deepEqual([...versions], [version])
  assert.deepEqual(found, new Map(rows.map(([field, value]) => [field, value])))
  const pages = await Array.fromAsync(store.scan(group, { fieldsOnly: true }))
  assert.deepEqual(new Set(pages.map(({ stamp }) => stamp)), versions)
  assert.deepEqual(new Set(pages.flatMap((page) => fromRows(page.rows).map(([field]) => field))), new Set(found.keys()))
}

/** Opens stores in namespaces that are unique to one case, and clears them in `dispose`. */
export class StoreFixture {
  private readonly namespace = `conformance-${randomUUID()}`
  private readonly opened = new Map<StateStore, readonly number[]>()

  constructor(private readonly backend: BackendDescriptor) {}

  async open(job = '', groups = ALL_GROUPS): Promise<StateStore> {
    const log = { debug: ignore, info: ignore, warn: ignore, error: ignore }
    const context = { namespace: this.namespace + job, groups, log, signal: new AbortController().signal }
    // A descriptor must survive the structured clone that sends it to a thread.
    const store = await openStore(structuredClone(this.backend), context)
    assert.ok(store, 'The backend has no store to check')
    this.opened.set(store, groups)
    return store
  }

  /** Closes `store` without deleting its contents. */
  close(store: StateStore): Promise<void> {
    this.opened.delete(store)
    return store.close()
  }

  async dispose(): Promise<void> {
    await Promise.all([...this.opened].map(([store, groups]) => store.drop(groups).finally(() => store.close())))
  }
}
