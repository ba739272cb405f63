import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach } from '@jest/globals'
import { defineJob, operatorListState, run, start, type RunOptions, type Source } from 'millrace'
import { createUniqueName, getKafkaBrokers } from '../../support/index.ts'

const root = mkdtempSync(join(tmpdir(), 'millrace-sinks-'))
const handles = new Set<any>()
afterEach(async () => {
  await Promise.allSettled([...handles].map((handle) => handle.stop()))
  handles.clear()
})
afterAll(() => rmSync(root, { recursive: true, force: true }))

/** A job on this thread that reads a replayable list, and keeps its checkpoints between runs. */
export class SinkFixture<T = any> {
  readonly name = createUniqueName('sinks')
  readonly logs: string[] = []
  /** How many of `records` the current run has read. */
  readCount = 0
  private context: any

  constructor(readonly records: T[] = []) {}

  send(...records: T[]): void {
    this.records.push(...records)
    this.context?.wake()
  }

  /** Runs until all of `records` are delivered. */
  run(build: (input: any) => void, options: RunOptions = {}): Promise<void> {
    return run(this.defineJob(build, true), { ...this.getOptions(), signal: new AbortController().signal, ...options })
  }

  async start(build: (input: any) => void, options: RunOptions = {}) {
    const handle = await start(this.defineJob(build, false), { ...this.getOptions(), ...options })
    handles.add(handle)
    handle.done.catch(() => {})
    return handle
  }

  /** Ends the run with no final checkpoint. */
  async crash(handle: { done: Promise<unknown> }): Promise<void> {
    this.context.fail(new Error('simulated crash'))
    await handle.done.catch(() => {})
  }

  private getOptions(): RunOptions {
    const record = (fields: object, message: string) => void this.logs.push(`${message} ${JSON.stringify(fields)}`)
    const log = { debug: record, info: record, warn: record, error: record }
    return { brokers: getKafkaBrokers(), checkpoints: join(root, this.name), logger: log }
  }

  private defineJob(build: (input: any) => void, isBounded: boolean) {
    const state = { position: operatorListState<number>() }
    const source: Source<T, typeof state> = {
      state,
      validate() {},
      open: (context) => {
        if (context.subtaskIndex !== 0) return { poll: () => 'finished' }
        this.context = context
        this.readCount = context.state.position.get()[0] ?? 0
        const partition = context.addPartition('records')
        return {
          poll: (maxRecords) => {
            const end = Math.min(this.records.length, this.readCount + maxRecords)
            for (; this.readCount < end; this.readCount++) partition.emit(this.records[this.readCount], this.readCount)
            partition.caughtUp = end === this.records.length
            return !partition.caughtUp ? 'more' : isBounded ? 'finished' : 'waiting'
          },
          snapshotState: () => context.state.position.update([this.readCount]),
        }
      },
    }
    return defineJob(this.name, (env) => build(env.fromSource('input', source)))
  }
}

/** Records of `keyCount` keys, numbered from `first`. */
export function createRecords(count: number, keyCount: number, first = 0) {
  return Array.from({ length: count }, (_, index) => ({ id: `k${(first + index) % keyCount}`, n: first + index }))
}

/** Returns each key's `n`, in the order given. */
export function groupByKey(records: { id: string; n: number }[]) {
  const groups = Map.groupBy(records, ({ id }) => id)
  return Object.fromEntries(Array.from(groups, ([id, group]) => [id, group.map(({ n }) => n)]))
}
