import { expect, test } from '@jest/globals'
import { aggregatingState, defineJob, mutableState, type Collector, type FailedRecord } from 'millrace'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'
import { RollbackMode } from './rollback-mode.ts'
import { createDeadLetterSource } from './test-support/dead-letter-source.ts'

const VALUES = createRange(400).map((index) => (index % 100 === 99 ? -1 : 1))

async function runJob(processFunction: any, values = VALUES) {
  const [sink, letters] = [new StateSink<number>(), new StateSink<FailedRecord>()]
  const job = defineJob(
    'strict-replay',
    (env) =>
      env
        .fromSource('in', createDeadLetterSource(values, letters))
        .keyBy(() => 'all')
        .process('count', processFunction)
        .sinkTo('out', sink as any),
    { onError: 'dead-letter' },
  )
  const { done, runner } = startLiveRun(new CheckpointFixture(), job, { parallelism: 2 })
  await done
  return { output: sink.values, positions: letters.values.map(({ position }) => position), replays: runner.recoveries }
}

const serializer = {
  serialize: (values: unknown[]) => Buffer.from(JSON.stringify(values)),
  deserialize: (bytes: Uint8Array) => JSON.parse(Buffer.from(bytes).toString()),
}

function appendInPlace(toElement: (n: number) => unknown) {
  return {
    state: { values: mutableState<unknown[]>({ serializer }) },
    processElement(n: number, { state }, out: Collector<number>) {
      if (!state.values.peek()) state.values.set([])
      out.collect(state.values.modify().push(n))
      state.values.modify().splice(-1, 1, toElement(n))
    },
  }
}

const appendToAccumulator = {
  state: {
    values: aggregatingState({
      createAccumulator: () => ['x'.repeat(600)] as unknown[],
      add: (n: number, values) => (values.push(n < 0 ? Symbol() : n), values),
      getResult: (values) => values.length - 1,
    }),
  },
  processElement(n: number, { state }, out: Collector<number>) {
    state.values.add(n)
    out.collect(state.values.get())
  },
}

test.each([
  ['throws after it has changed a mutableState', appendInPlace((n) => 'x'.repeat(n))],
  ['leaves a mutableState that its serializer refuses', appendInPlace((n) => (n < 0 ? 1n : n))],
  ['makes a large accumulator unstorable', appendToAccumulator],
])('a record that %s is a dead letter after one replay', async (_, processFunction) => {
  expect(await runJob(processFunction)).toEqual({
    output: createRange(396).map((index) => index + 1),
    positions: [99, 199, 299, 399],
    replays: 1,
  })
})

test('a mutableState is not copied for each record while none fails', async () => {
  let copyCount = 0
  const counting = { ...serializer, serialize: (values) => (copyCount++, serializer.serialize(values)) }
  await runJob({ ...appendInPlace(Number), state: { values: mutableState({ serializer: counting }) } })
  expect(copyCount).toBeLessThan(VALUES.length / 4)
})

test('an unstorable value that no record causes stops the job after the replay', async () => {
  const run = runJob({
    state: { values: mutableState({ serializer }) },
    processElement: (_, { timerService }) => timerService.registerEventTimeTimer(0),
    onTimer: (_, { state }) => state.values.set([1n]),
  })
  await expect(run).rejects.toMatchObject({ code: 'UNSTORABLE_VALUE' })
})

test('strict mode ends at a checkpoint, once no record has failed for its duration', () => {
  const mode = new RollbackMode(0.001)
  mode.onCheckpoint()
  mode.onFailure()
  mode.onCheckpoint()
  expect(mode.isStrict).toBe(true)
  while (mode.isStrict) mode.onCheckpoint()
})
