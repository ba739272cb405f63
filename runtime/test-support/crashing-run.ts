import { randomUUID } from 'node:crypto'
import * as fc from 'fast-check'
import { operatorListState, type BackendDescriptor, type Job, type Source } from 'millrace'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { hashKey } from '../../state/key-groups.ts'
import { startLiveRun } from './live-run.ts'

/** One attempt of a job, which crashes after `callCount` handler calls. */
interface Attempt {
  parallelism: number
  callCount: number
}

/** Returns an integer below `count` that depends only on `name` and the seed of the run. */
export type Draw = (name: string, count: number) => number

/** Runs a job through crashes and rescales. Its handlers must call `countCall`. */
export type RunJob = (createJob: (countCall: () => void) => Job) => Promise<void>

export interface CrashPropertyOptions {
  createBackend: () => BackendDescriptor
  /** The environment variable MODEL_RUNS overrides it. */
  numRuns: number
  seed: number
  /** The most handler calls before a crash. */
  maxCallCount: number
  /** The size of a cache that the job's state exceeds. */
  smallCacheBytes: number
}

/** Asserts `check` for random inputs, crashes, rescales and cache sizes. */
export async function assertCrashProperty(
  { createBackend, numRuns, seed, maxCallCount, smallCacheBytes }: CrashPropertyOptions,
  check: (draw: Draw, runJob: RunJob) => Promise<void>,
): Promise<void> {
  const property = fc.asyncProperty(
    fc.nat(),
    createAttemptsArbitrary(maxCallCount),
    fc.constantFrom(smallCacheBytes, 2 ** 24),
    (inputSeed, attempts, cacheBytes) =>
      check(
        (name, count) => (hashKey(name, inputSeed) >>> 0) % count,
        (createJob) => runWithCrashes(createJob, attempts, { backend: createBackend(), cacheBytes }),
      ),
  )
  await fc.assert(property, { seed, numRuns: Number(process.env['MODEL_RUNS'] ?? numRuns), endOnFailure: true })
}

/** The attempts of one run, of which the last does not crash. */
function createAttemptsArbitrary(maxCallCount: number): fc.Arbitrary<Attempt[]> {
  const attempt = fc.record({
    parallelism: fc.integer({ min: 1, max: 3 }),
    callCount: fc.integer({ min: 1, max: maxCallCount }),
  })
  return fc.array(attempt, { minLength: 3, maxLength: 5 })
}

/**
 * Runs a job to its end through crashes and rescales. Its handlers must call `countCall`, which also advances the
 * monotonic clock, so that time slices end and checkpoints start between any two calls.
 */
async function runWithCrashes(
  createJob: (countCall: () => void) => Job,
  attempts: readonly Attempt[],
  { backend, cacheBytes }: { backend: BackendDescriptor; cacheBytes: number },
): Promise<void> {
  const fixture = new CheckpointFixture()
  const state = { backend, cacheBytes, namespace: `crashing-run-${randomUUID()}` }
  const realNow = performance.now.bind(performance)
  let offsetMs = 0
  performance.now = () => realNow() + offsetMs
  try {
    for (const [index, { parallelism, callCount }] of attempts.entries()) {
      let remainingCount = index === attempts.length - 1 ? Infinity : callCount
      const job = createJob(() => {
        offsetMs += 0.3
        if (--remainingCount === 0) void run.crash()
      })
      const run = startLiveRun(fixture, job, { parallelism, state })
      await run.done.catch((error) =>
        remainingCount <= 0 && error.message === 'simulated crash' ? 0 : Promise.reject(error),
      )
      if (remainingCount > 0) return
    }
  } finally {
    Reflect.deleteProperty(performance, 'now')
  }
}

const sourceState = { position: operatorListState<number>() }

/** Emits `values` from one subtask, a few per poll. Its broadcast input is not read ahead of its other records. */
export function createPacedSource<T>(values: readonly T[]): Source<T, typeof sourceState> {
  return {
    state: sourceState,
    open({ state, subtaskIndex, addPartition }) {
      if (subtaskIndex > 0) return { poll: () => 'finished' }
      const partition = addPartition('values')
      let position = state.position.get()[0] ?? 0
      return {
        poll() {
          for (const value of values.slice(position, position + 16)) partition.emit(structuredClone(value), position++)
          return position < values.length ? 'more' : 'finished'
        },
        snapshotState: () => state.position.update([position]),
      }
    },
  }
}
