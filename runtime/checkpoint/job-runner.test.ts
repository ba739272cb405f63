import { expect, test } from '@jest/globals'
import { MillraceError, operatorListState, unionListState, type Environment } from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { run } from './test-support/run.ts'

/** A source with no records. Each subtask starts with the elements of `initial`, and appends its state to `found`. */
function createListSource(initial: (subtask: number) => number[], found: { list: number[]; union: number[] }[]) {
  return {
    state: { list: operatorListState<number>(), union: unionListState<number>() },
    open({ state: { list, union }, isRestored, subtaskIndex }: any) {
      if (!isRestored) list.update(initial(subtaskIndex))
      found.push({ list: list.get(), union: union.get() })
      union.update(list.get())
      return { poll: () => 'finished' as const }
    },
  }
}

const sortAscending = (numbers: number[]) => numbers.toSorted((a, b) => a - b)

test('lists of six, six and no elements, compressed and rescaled 3 to 1 to 4 to 2, keep each element once', async () => {
  const fixture = new CheckpointFixture()
  const all = Array.from({ length: 12 }, (_, index) => index)
  for (const parallelism of [3, 1, 4, 2]) {
    const found = []
    const source = createListSource((subtask) => all.slice(6 * subtask, 6 * subtask + 6), found)
    await run(fixture, (env) => env.fromSource('in', source), { parallelism, compression: 'zstd' })
    expect(sortAscending(found.flatMap(({ list }) => list))).toEqual(all)
  }
})

async function runAndGetStates(fixture: CheckpointFixture, isBroadcast: boolean) {
  const found = []
  const build = (env: Environment) => {
    const rules = env.fromSource(
      'rules',
      createListSource((subtask) => [subtask], found),
    )
    if (!isBroadcast) return
    const data = env.fromSource('in', iterableSource([]))
    data.connect(rules.broadcast()).process('step', { processElement() {}, processBroadcastElement() {} })
  }
  await run(fixture, build, { parallelism: 3 })
  return found
}

test('the union list of a source that feeds a broadcast does not grow with each restart', async () => {
  const fixture = new CheckpointFixture()
  for (let starts = 0; starts < 3; starts++) await runAndGetStates(fixture, true)
  expect(await runAndGetStates(fixture, true)).toEqual([{ list: [0], union: [0] }])
})

test("a source that comes to feed a broadcast takes over all its subtasks' work", async () => {
  const fixture = new CheckpointFixture()
  await runAndGetStates(fixture, false)
  expect(await runAndGetStates(fixture, true)).toEqual([{ list: [0, 1, 2], union: [0, 1, 2] }])
})

test('an operator between such a source and the broadcast keeps its list where its records go', async () => {
  const fixture = new CheckpointFixture()
  const lists = []
  const build = (env: Environment) => {
    const rules = env.fromSource('rules', iterableSource([1, 2, 3])).process('remember', {
      state: { seen: operatorListState<number>() },
      open: ({ state, subtaskIndex }) => void (lists[subtaskIndex] = state.seen.get()),
      processElement: (rule, { state }) => state.seen.add(rule),
    })
    rules.connect(rules.broadcast()).process('step', { processElement() {}, processBroadcastElement() {} })
  }
  for (const parallelism of [1, 2]) await run(fixture, build, { parallelism })
  expect(lists).toEqual([[1, 2, 3], []])
})

/** Its sink calls `onFlush` after each batch that had records, with the number of the attempt. */
function createFailingSinkJob(onFlush: (attempt: number) => void | Promise<void>) {
  let attempts = 0
  return (env: Environment) =>
    env.fromSource('in', iterableSource([1])).sinkTo('out', {
      open() {
        const attempt = ++attempts
        let hasRecords = false
        return { write: () => void (hasRecords = true), flush: () => (hasRecords ? onFlush(attempt) : undefined) }
      },
    })
}

test('a barrier that never passes restores the last checkpoint, and finally fails the job', async () => {
  const stuck = createFailingSinkJob(() => new Promise(() => {}))
  await expect(run(new CheckpointFixture(), stuck, { timeout: 20 })).rejects.toMatchObject({
    code: 'CHECKPOINT_TIMEOUT',
    message: expect.stringContaining('--checkpoint-timeout'),
  })
})

test('an outage is retried more often than other errors, with a backoff', async () => {
  const startTime = Date.now()
  const build = createFailingSinkJob((attempt) => {
    if (attempt <= 6) throw new MillraceError('UNREACHABLE', 'The server is down')
  })
  expect((await run(new CheckpointFixture(), build)).recoveries).toBe(6)
  expect(Date.now() - startTime).toBeGreaterThan(1000)
})
