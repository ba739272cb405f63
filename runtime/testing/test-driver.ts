import { randomUUID } from 'node:crypto'
import { openStore } from '../../state/backends/open.ts'
import { heapBackend } from '../../state/backends/heap.ts'
import { CheckpointStore } from '../../state/checkpoint-store/checkpoint-store.ts'
import { listKeyGroups, KEY_GROUPS } from '../../state/key-groups.ts'
import { openStorage } from '../../state/storage/memory.ts'
import { bindParams, type Job } from '../../core/api/job.ts'
import { getCacheBytes } from '../checkpoint/claim.ts'
import type { BackendDescriptor } from '../../core/spi/backend.ts'
import { toMillis, type Duration } from '../../core/util/duration.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import type { LateRecord } from '../../core/spi/late-records.ts'
import type { Logger } from '../../core/spi/logger.ts'
import { checkOptionNames, checkPositiveInteger } from '../../core/util/options.ts'
import type { Key } from '../../core/spi/state.ts'
import type { KeyStates } from '../../state/keyed/read-state.ts'
import { createKeyStateRequest, decodeKeyStates } from '../task/key-state.ts'
import { TestRun } from './test-run.ts'
import { DeadLetterRecorder, type TestDeadLetter } from './dead-letter-recorder.ts'
import { ManualClock } from './manual-clock.ts'
import { RecordingSink } from './recording-sink.ts'
import { cloneRecord } from './clone-record.ts'

/** The options of `TestDriver.restart`. An omitted option keeps its value, except `allowDroppedState`. */
export interface RestartOptions {
  /** The number of subtasks. Initially 1. */
  parallelism?: number
  /** The state backend. Initially the heap. */
  state?: BackendDescriptor
  /** A new version of the job, to test an upgrade. */
  job?: Job
  /** What the job's `build` function reads as `env.params`. Initially none. */
  params?: object
  /** Allows this restart to discard saved state that the job no longer declares. Default false. */
  allowDroppedState?: boolean
}

/** The options of `testDriver`. */
export interface TestDriverOptions extends Pick<RestartOptions, 'parallelism' | 'state' | 'params'> {
  /** Processing time at the start, in epoch milliseconds. Default 0. */
  now?: number
  /** The size of the keyed state cache, for all subtasks together. Default: the backend's. */
  cacheMegabytes?: number
  /** Receives the runtime's log. Default: nothing is logged. */
  logger?: Logger
}

/** An action of the test, which is retained until the next checkpoint so that a restart can replay it. */
type Input =
  | { readonly kind: 'send'; readonly source: string; readonly values: readonly unknown[]; readonly position: number }
  | { readonly kind: 'time'; readonly to: number }
  | { readonly kind: 'finish' }

const MAX_VALUES_PER_INPUT = 2048
export const SILENT_LOGGER: Logger = { debug() {}, info() {}, warn() {}, error() {} }

/**
 * Starts `job` with empty state on the real runtime, on this thread, with a manual clock. Every source and sink is
 * replaced, and is addressed by its id.
 *
 * @example
 * ```ts
 * const driver = await testDriver(job, { parallelism: 2 })
 * await driver.send('users', 'a', 'a')
 * await driver.checkpoint()
 * await driver.restart({ parallelism: 3 })
 * await driver.send('users', 'a')
 * assert.deepEqual(driver.output('counts'), [1, 2, 3])
 * await driver.close()
 * ```
 */
export async function testDriver(job: Job, options: TestDriverOptions = {}): Promise<TestDriver> {
  checkOptionNames(options, ['parallelism', 'state', 'params', 'now', 'cacheMegabytes', 'logger'], 'testDriver')
  const driver = new TestDriver(job, options)
  await driver.restart().catch(async (error: unknown) => {
    await driver.close().catch(() => {})
    throw error
  })
  return driver
}

export function createMemoryCheckpointStore(jobName: string, log: Logger): CheckpointStore {
  return new CheckpointStore({
    storage: openStorage({}),
    location: 'memory',
    jobName,
    commitLog: undefined,
    openFormerLog: () => Promise.reject(new Error('A test has no commit log')),
    fromSavepoint: undefined,
    startFresh: false,
    retained: 1,
    compression: 'none',
    log,
  })
}

/** Controls a job that `testDriver` has started. Calls take effect in the order made, even if they are not awaited. */
export class TestDriver {
  private readonly clock: ManualClock
  private readonly log: Logger
  private readonly checkpointStore: CheckpointStore
  private readonly namespace: string
  private readonly recorders = new Map<string, RecordingSink>()
  private readonly lateRecorder = new RecordingSink()
  private readonly deadLetterRecorder = new DeadLetterRecorder()
  private readonly sentCounts = new Map<string, number>()
  private readonly broadcastHistory = new Map<string, unknown[]>()
  private readonly usedBackends = new Set<BackendDescriptor>()
  private settings: Required<RestartOptions>
  private run: TestRun | undefined
  private readonly inputsSinceCheckpoint: Input[] = []
  /** How many of `inputsSinceCheckpoint` the current run has received. */
  private appliedInputCount = 0
  private timeAtCheckpoint: number
  private isFinished = false
  private lastCall: Promise<unknown> = Promise.resolve()

  /** Use `testDriver`. */
  constructor(
    job: Job,
    private readonly options: TestDriverOptions,
  ) {
    this.settings = {
      job,
      params: options.params ?? {},
      parallelism: options.parallelism ?? 1,
      state: options.state ?? heapBackend(),
      allowDroppedState: false,
    }
    this.timeAtCheckpoint = Number(options.now ?? 0)
    this.clock = new ManualClock(this.timeAtCheckpoint)
    this.log = options.logger ?? SILENT_LOGGER
    this.namespace = `${job.name}-test-${randomUUID()}`
    this.checkpointStore = createMemoryCheckpointStore(job.name, this.log)
  }

  /**
   * Sends `values` as the source would emit them, after decoding. Resolves when they have been processed, and rejects
   * with the job's error if it fails.
   */
  send(sourceId: string, ...values: unknown[]): Promise<void> {
    const copies = values.map(cloneRecord)
    return this.submitInputs((run) => {
      const hasDeadLetters = run.getSource(sourceId).deadLetterQueue !== undefined
      if (this.isFinished) throw new MillraceError('INVALID_OPTION', 'Nothing can be sent after finish()')
      const position = this.sentCounts.get(sourceId) ?? 0
      this.sentCounts.set(sourceId, position + copies.length)
      if (hasDeadLetters) this.deadLetterRecorder.retainValues(sourceId, position, copies)
      return Array.from({ length: Math.ceil(copies.length / MAX_VALUES_PER_INPUT) }, (_, index) => {
        const start = index * MAX_VALUES_PER_INPUT
        return {
          kind: 'send',
          source: sourceId,
          values: copies.slice(start, start + MAX_VALUES_PER_INPUT),
          position: position + start,
        }
      })
    })
  }

  /** Advances processing time by `duration`, and fires the timers that become due. */
  advanceTime(duration: Duration): Promise<void> {
    return this.submitInputs(() => [
      { kind: 'time', to: this.clock.now() + toMillis(duration, "advanceTime's argument") },
    ])
  }

  /** Ends the input, so that the final watermark fires all event-time timers and windows. */
  finish(): Promise<void> {
    return this.submitInputs(() => {
      this.isFinished = true
      return [{ kind: 'finish' }]
    })
  }

  /** Commits a checkpoint. The driver takes one by itself only if modified state fills the cache. */
  checkpoint(): Promise<void> {
    return this.runWithRecovery((run) => this.commit(run))
  }

  /**
   * Simulates a crash, restores the last checkpoint, and replays the later calls, each at its original processing time.
   */
  restart(options: RestartOptions = {}): Promise<void> {
    return this.enqueueCall(() => {
      checkOptionNames(options, ['parallelism', 'state', 'params', 'job', 'allowDroppedState'], 'restart')
      const definedEntries = Object.entries(options).filter(([, value]) => value !== undefined)
      this.settings = { ...this.settings, allowDroppedState: false, ...Object.fromEntries(definedEntries) }
      return this.recover()
    })
  }

  /** Returns the records that the sink has received, except those that a crash rolled back. */
  output<T = unknown>(sinkId: string): T[] {
    const recorder = this.recorders.get(sinkId)
    if (recorder) return recorder.values as T[]
    throw new MillraceError(
      'NOT_FOUND',
      `The job has no sink '${sinkId}'. It has: ${[...this.recorders.keys()].join(', ')}`,
    )
  }

  /**
   * Returns the current states of `key` in a keyed operator, by name, or undefined if it has none. A list state is an
   * array, a map state is a Map, and an aggregating state is its accumulator.
   *
   * @example
   * assert.deepEqual(await driver.getState('count', 'a'), { count: 3 })
   */
  async getState<States = KeyStates>(operatorId: string, key: Key): Promise<States | undefined> {
    let states: KeyStates | undefined
    await this.enqueueCall(async () => {
      const { coordinator, executionPlan } = this.run!
      states = decodeKeyStates(await coordinator.inspect(createKeyStateRequest(executionPlan, operatorId, key)))
    })
    return states as States | undefined
  }

  /** Returns the late records of windows and joins with no `lateData`, which a real run writes to the late topic. */
  getLateRecords<T = unknown>(): LateRecord<T>[] {
    return this.lateRecorder.values as LateRecord<T>[]
  }

  /**
   * Returns the records that failed in a job with `onError: 'dead-letter'`, which a real run writes to their source's
   * `deadLetterTopic`.
   */
  getDeadLetters<T = unknown>(): TestDeadLetter<T>[] {
    return this.deadLetterRecorder.letters as TestDeadLetter<T>[]
  }

  /** Stops the job and removes its state from the backend. */
  close(): Promise<void> {
    return this.enqueueCall(async () => {
      await this.run?.coordinator.close()
      await this.checkpointStore.close()
      const { namespace, log } = this
      const groups = listKeyGroups(0, 1)
      for (const backend of this.usedBackends) {
        const store = await openStore(backend, { namespace, groups, log, signal: AbortSignal.timeout(10_000) })
        try {
          await store?.drop(groups)
        } finally {
          await store?.close()
        }
      }
      this.usedBackends.clear()
    })
  }

  private async recover(): Promise<void> {
    await this.run?.coordinator.close()
    for (const recorder of [...this.recorders.values(), this.lateRecorder, this.deadLetterRecorder]) recorder.rollBack()
    this.clock.set(this.timeAtCheckpoint)
    const run = (this.run = this.createRun())
    await run.start()
    this.usedBackends.add(this.settings.state)
    this.appliedInputCount = 0
    // Restored timers and sweeps may fill the cache.
    while (run.needsCheckpoint) await this.commit(run)
    await this.applyPendingInputs(run)
  }

  private createRun(): TestRun {
    const { job, params, parallelism, state, allowDroppedState } = this.settings
    const layout = {
      parallelism: checkPositiveInteger(parallelism, 'parallelism', KEY_GROUPS),
      backend: state,
      namespace: this.namespace,
      cacheBytes: getCacheBytes(state, this.options.cacheMegabytes),
      settings: {},
      allowDroppedState,
      clock: this.clock,
    }
    const getRecorder = (sinkId: string): RecordingSink => {
      if (!this.recorders.has(sinkId)) this.recorders.set(sinkId, new RecordingSink())
      return this.recorders.get(sinkId)!
    }
    return new TestRun({
      job: bindParams(job, params),
      layout,
      checkpointStore: this.checkpointStore,
      log: this.log,
      getRecorder,
      lateRecorder: this.lateRecorder,
      deadLetterRecorder: this.deadLetterRecorder,
      broadcastHistory: this.broadcastHistory,
    })
  }

  /**
   * Applies the inputs that `run` has not received. A checkpoint that a full cache forces is taken between two inputs.
   */
  private async applyPendingInputs(run: TestRun): Promise<void> {
    while (this.appliedInputCount < this.inputsSinceCheckpoint.length) {
      const input = this.inputsSinceCheckpoint[this.appliedInputCount++]!
      if (input.kind === 'send') run.getSource(input.source).offer(input.values, input.position)
      else if (input.kind === 'time') this.clock.set(input.to)
      else run.endInput()
      if (input.kind === 'time') run.wakeSources()
      await run.waitUntilIdle()
      while (run.needsCheckpoint) await this.commit(run)
    }
  }

  private async commit(run: TestRun): Promise<void> {
    await run.coordinator.checkpoint()
    for (const input of this.inputsSinceCheckpoint.splice(0, this.appliedInputCount)) {
      if (input.kind === 'send') run.retainValues(input.source, input.values)
    }
    this.appliedInputCount = 0
    this.timeAtCheckpoint = this.clock.now()
    await run.waitUntilIdle()
  }

  private submitInputs(createInputs: (run: TestRun) => Input[]): Promise<void> {
    return this.runWithRecovery((run) => {
      this.inputsSinceCheckpoint.push(...createInputs(run))
      return this.applyPendingInputs(run)
    })
  }

  /** Runs `action`, and recovers if the state store is stale or was flushed, as a real run does. */
  private runWithRecovery(action: (run: TestRun) => Promise<void>): Promise<void> {
    return this.enqueueCall(async () => {
      try {
        await action(this.run!)
      } catch (error) {
        if (!hasCode(error, 'STALE_STATE')) throw error
        await this.recover()
      }
    })
  }

  private enqueueCall(action: () => Promise<void>): Promise<void> {
    const call = this.lastCall.then(action)
    this.lastCall = call.catch(() => {})
    return call
  }
}
