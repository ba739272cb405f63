import { setImmediate } from 'node:timers/promises'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import type { SavedState, SubtaskSnapshot } from '../../snapshot.ts'
import { openStorage } from '../../storage/memory.ts'
import type { CheckpointStoreOptions } from '../options.ts'
import { CheckpointStore, type Upgrade } from '../checkpoint-store.ts'
import { MemoryCommitLogs } from './memory-commit-log.ts'
import { type Entries, toEntries, toRows } from './rows.ts'

const ignore = () => {}
export const silentLog = { debug: ignore, info: ignore, warn: ignore, error: ignore }
export const keep: Upgrade = (saved) => saved ?? { parallelism: 1, operators: [], parts: [] }

export function snapshot(changes: Record<number, Entries>, parts: Record<string, string> = {}): SubtaskSnapshot {
  return {
    changes: Object.entries(changes).map(([group, entries]) => ({ group: Number(group), rows: toRows(entries) })),
    parts: Object.entries(parts).map(([name, text]) => ({
      operatorId: 'op',
      name,
      subtask: 0,
      bytes: Buffer.from(text),
    })),
  }
}

export function createParts(saved: SavedState | undefined): Record<string, string> {
  return Object.fromEntries(saved?.parts.map(({ name, bytes }) => [name, Buffer.from(bytes).toString()]) ?? [])
}

export type StartOptions = Partial<CheckpointStoreOptions> & { hasLog?: boolean; upgrade?: Upgrade }

/** The durable state that outlives a process: checkpoint storage and a commit log. */
export class CheckpointFixture {
  readonly logs = new MemoryCommitLogs()
  readonly location = 'the-directory'

  constructor(public storage: CheckpointStorage = openStorage({})) {}

  get directory() {
    return { storage: this.storage, location: this.location }
  }

  createStore({ hasLog = false, ...options }: StartOptions = {}): CheckpointStore {
    return new CheckpointStore({
      ...this.directory,
      jobName: 'job',
      commitLog: hasLog ? { kind: 'log', log: this.logs.open() } : undefined,
      openFormerLog: async () => this.logs.open(),
      fromSavepoint: undefined,
      startFresh: false,
      retained: 1,
      compression: 'none',
      log: silentLog,
      ...options,
    })
  }

  async start(options: StartOptions = {}) {
    const checkpointStore = this.createStore(options)
    const claim = await checkpointStore.claim(options.upgrade ?? keep)
    let id = claim.checkpointId
    const commit = (changes: Record<number, Entries> = {}, parts: Record<string, string> = {}) =>
      checkpointStore.commit(++id, [snapshot(changes, parts)])
    return {
      checkpointStore,
      claim,
      commit,
      /** Commits, applies, and yields to background work. */
      async step(changes: Record<number, Entries> = {}, parts: Record<string, string> = {}) {
        const written = await commit(changes, parts)
        checkpointStore.markApplied(id)
        await setImmediate()
        return written
      },
      read: async (group: number) => toEntries((await checkpointStore.readGroup(group)).rows),
    }
  }

  async files(): Promise<string[]> {
    return (await this.storage.list('data')).sort()
  }

  async size(): Promise<number> {
    const files = await Promise.all((await this.files()).map((name) => this.storage.read(name)))
    return files.reduce((sum, file) => sum + (file?.length ?? 0), 0)
  }

  async replace(name: string, bytes: Uint8Array): Promise<void> {
    await this.storage.delete(name)
    await this.storage.create(name, bytes)
  }
}
