import { setTimeout as sleep } from 'node:timers/promises'
import { heapBackend, operatorListState, type BackendDescriptor, type Job, type Sink } from 'millrace'
import {
  silentLog,
  type CheckpointFixture,
  type StartOptions,
} from '../../state/checkpoint-store/test-support/fixture.ts'
import { buildGraph } from '../../core/api/job.ts'
import { JobRunner } from '../checkpoint/job-runner.ts'
import { Host } from '../task/host.ts'
import { systemClock as clock } from '../time/clock.ts'
import { createExecutionPlan } from '../plan/execution-plan.ts'

export interface LiveRunOptions extends StartOptions {
  parallelism?: number
  timeout?: number
  allowDroppedState?: boolean
  state?: { backend: BackendDescriptor; namespace: string; cacheBytes: number }
}

/** Runs a job on this thread with the real clock and checkpoint schedule, from the fixture's checkpoints. */
export function startLiveRun(fixture: CheckpointFixture, job: Job, options: LiveRunOptions = {}) {
  const { parallelism = 1, timeout = 60_000, allowDroppedState = false, state: stateOptions, ...storeOptions } = options
  const checkpointStore = fixture.createStore({ heartbeatIntervalMs: 0, ...storeOptions })
  const host = { jobName: job.name, jobSettings: {}, clock, log: options.log ?? silentLog, peers: [undefined] }
  const state = { backend: heapBackend(), namespace: job.name, cacheBytes: 2 ** 20, allowDroppedState, ...stateOptions }
  const runner = new JobRunner({
    layout: { ...state, executionPlan: createExecutionPlan(buildGraph(job)), parallelism, settings: {}, clock },
    checkpointStore,
    commitLog: undefined,
    dryRunHost: { ...host, buildGraph: () => buildGraph(job) },
    trialBackend: heapBackend(),
    startHosts: (coordinator) => [new Host({ ...host, buildGraph: () => buildGraph(job), coordinator })],
    timing: { interval: 10, minPause: 0, timeout },
    log: host.log,
    stop: new AbortController().signal,
  })
  const done = runner.run().finally(() => checkpointStore.close())
  let hasSettled = false
  done.catch(() => {}).finally(() => (hasSettled = true))
  const getCheckpointId = () => runner.checkpoints.at(-1)?.id ?? 0

  /** Also returns when the job ends, and rejects if it fails. */
  async function waitUntil(condition: () => boolean) {
    while (!condition() && !hasSettled) await sleep(2)
    if (hasSettled) await done
  }

  return {
    runner,
    done,
    waitUntil,
    async waitForCheckpoints(count: number) {
      await waitUntil(() => runner.phase === 'running')
      const expectedId = getCheckpointId() + count
      await waitUntil(() => getCheckpointId() >= expectedId)
    },
    async crash() {
      const crash = new Error('simulated crash')
      runner.abandon(crash)
      await done.catch((error) => (error === crash ? undefined : Promise.reject(error)))
    },
  }
}

const sinkState = { written: operatorListState<[sequence: number, value: unknown]>() }

/** An exactly-once sink that keeps its records in its own state. It keeps checkpoints coming while the job is idle. */
export class StateSink<T> implements Sink<T, typeof sinkState> {
  readonly state = sinkState
  private sequence = 0
  private bySubtask: [number, unknown][][] = []

  /** As of the last barrier, in the order written. */
  get values() {
    const entries = this.bySubtask.flat().toSorted(([a], [b]) => a - b)
    return entries.map(([, value]) => value as T)
  }

  readonly open = ({ state: { written }, subtaskIndex, parallelism, requestCheckpoint }) => {
    this.bySubtask = this.bySubtask.slice(0, parallelism)
    return {
      write: (value: T) => written.add([this.sequence++, value]),
      snapshotState: () => void (this.bySubtask[subtaskIndex] = written.get()),
      checkpointCommitted: () => requestCheckpoint(),
    }
  }
}

/** Blocks the thread, as a slow handler does, without using a processor. */
export function blockThread(durationMs: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs)
}

export function createRange(length: number): number[] {
  return Array.from({ length }, (_, index) => index)
}
