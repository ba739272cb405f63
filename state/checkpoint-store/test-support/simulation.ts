import { setImmediate } from 'node:timers/promises'
import { expect } from '@jest/globals'
import { hasCode, MillraceError } from '../../../core/util/errors.ts'
import { StoreReplica } from '../../backends/replica/store-replica.ts'
import type { CheckpointStore } from '../checkpoint-store.ts'
import { MemoryStore } from './memory-store.ts'
import { applyEntries, type Entries, toRows } from './rows.ts'
import { CheckpointFixture, createParts, keep, silentLog, snapshot } from './fixture.ts'

// The simulated job's operator state is its history: one entry per barrier, naming the process that committed it. Its
// keyed state and output are derived from that, so any fork, loss or duplicate is detected.

const GROUPS = [0, 127]

function createChanges(position: number, entry: string): Record<number, Entries> {
  const changes = { [`key${position % 5}`]: entry, [`key${(position * 3 + 1) % 7}`]: null, [`own ${entry}`]: 'x' }
  return position % 4 === 3 ? {} : { [GROUPS[position % 3 === 0 ? 1 : 0]!]: changes }
}

function expectedRows(history: string[], group: number): Entries {
  return history.reduce<Entries>((rows, entry, at) => applyEntries(rows, createChanges(at, entry)[group] ?? {}), {})
}

function readHistory(parts: Record<string, string>): string[] {
  return JSON.parse(parts.history ?? '[]')
}

/** A process that pauses before and after every I/O call until it is allowed a step. */
export class SimulatedProcess {
  isDone = false
  error: unknown = undefined
  private allowedStepCount = 0
  private readonly halted: (() => void)[] = []
  private losesNextReply = false

  constructor(
    private readonly simulation: Simulation,
    private readonly name: string,
    hasLog: boolean,
    barriers: number,
  ) {
    void this.run(hasLog, barriers)
      .catch((error) => (this.error = error))
      .finally(() => (this.isDone = true))
  }

  async advance(steps: number): Promise<void> {
    this.allowedStepCount = steps
    for (const resume of this.halted.splice(0)) resume()
    await setImmediate()
  }

  /** The next commit to the log takes effect, but its outcome is reported as unknown. */
  loseNextCommitReply(): void {
    this.losesNextReply = true
  }

  private async step(): Promise<void> {
    while (this.allowedStepCount <= 0) await new Promise<void>((resume) => this.halted.push(resume))
    this.allowedStepCount--
  }

  private stepwise<Target extends object>(target: Target): Target {
    return new Proxy(target, {
      get: (_, method) =>
        method === 'then'
          ? undefined
          : async (...args: unknown[]) => {
              await this.step()
              const result = await (target as any)[method](...args)
              await this.step()
              if (method !== 'commit' || !this.losesNextReply) return result
              this.losesNextReply = false
              throw new MillraceError('TRANSACTION_ABORTED', 'The reply was lost')
            },
    })
  }

  private async run(hasLog: boolean, barriers: number): Promise<void> {
    const { fixture } = this.simulation
    const openLog = () => this.stepwise(fixture.logs.open(() => this.step()))
    const log = hasLog ? openLog() : undefined
    const checkpointStore = fixture.createStore({
      storage: this.stepwise(fixture.storage),
      commitLog: log && { kind: 'log', log },
      openFormerLog: async () => openLog(),
    })
    for (let attempt = 0; ; attempt++) {
      try {
        await this.work(checkpointStore, `${this.name}.${attempt}`, barriers, async (target) => {
          await log?.write({ target, bytes: new Uint8Array() })
        })
        return await checkpointStore.close()
      } catch (error) {
        if (!hasCode(error, 'STALE_STATE', 'TRANSACTION_ABORTED')) throw error
      }
    }
  }

  private async work(
    checkpointStore: CheckpointStore,
    run: string,
    barriers: number,
    emit: (entry: string) => Promise<void>,
  ) {
    const claim = await checkpointStore.claim(keep)
    const history = readHistory(createParts(claim.saved))
    this.simulation.recordAcknowledged(history)
    const replica = await StoreReplica.open({
      ...claim,
      store: this.stepwise(this.simulation.store),
      groups: GROUPS,
      readGroup: (group, since) => checkpointStore.readGroup(group, since),
      log: silentLog,
    })
    for (let id = claim.checkpointId + 1; id <= claim.checkpointId + barriers; id++) {
      const fields = ['key0', 'key1', 'key2', 'key3', 'key4']
      const expected = (rows: Entries) =>
        toRows(Object.fromEntries(fields.map((field) => [field, rows[field] ?? null])))
      const found = await replica.read(GROUPS.map((group) => ({ group, rows: expected({}) })))
      expect(found.map(String)).toEqual(GROUPS.map((group) => String(expected(expectedRows(history, group)))))

      const entry = `${run}#${history.length}`
      const submitted = snapshot(createChanges(history.length, entry), { history: JSON.stringify([...history, entry]) })
      history.push(entry)
      await emit(entry)
      await checkpointStore.commit(id, [submitted])
      this.simulation.recordAcknowledged(history)
      await replica.apply(id, submitted.changes)
      checkpointStore.markApplied(id)
    }
  }
}

export class Simulation {
  readonly fixture = new CheckpointFixture()
  readonly store = new MemoryStore()
  readonly processes: SimulatedProcess[] = []
  private readonly reliedOn: string[][] = []

  start(hasLog: boolean, barriers: number): SimulatedProcess {
    const process = new SimulatedProcess(this, `p${this.processes.length}`, hasLog, barriers)
    this.processes.push(process)
    return process
  }

  /** Records that `history` was acknowledged to a process as committed. */
  recordAcknowledged(history: string[]): void {
    this.reliedOn.push([...history])
  }

  /** Restarts the job, and checks that it restores one history that includes every acknowledged one. */
  async verify(hasLog: boolean): Promise<void> {
    const { fixture, store } = this
    expect(this.processes.flatMap(({ error }) => (error && !hasCode(error, 'FENCED') ? error : []))).toEqual([])
    const { claim, checkpointStore, read } = await fixture.start({ hasLog })
    const history = readHistory(createParts(claim.saved))
    for (const acknowledged of this.reliedOn) expect(history.slice(0, acknowledged.length)).toEqual(acknowledged)
    expect(history.filter((entry) => fixture.logs.output.includes(entry))).toEqual(fixture.logs.output)
    const readGroup = checkpointStore.readGroup.bind(checkpointStore)
    await StoreReplica.open({ ...claim, store, groups: GROUPS, readGroup, log: silentLog })
    for (const group of GROUPS) {
      expect(await read(group)).toEqual(expectedRows(history, group))
      expect(store.entries(group)).toEqual(expectedRows(history, group))
    }
    await checkpointStore.close()
  }
}
