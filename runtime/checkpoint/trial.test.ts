import { expect, test } from '@jest/globals'
import { operatorListState, type Environment } from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { run } from './test-support/run.ts'

/** Logs the calls to a process function and to three kinds of sink. */
function createJob(calls: string[]) {
  const createSink = (name: string, fields = {}) => ({
    ...fields,
    open: () => (calls.push(`${name} open`), { write() {} }),
  })
  const state = { staged: operatorListState() }
  return (env: Environment) => {
    const stream = env.fromSource('in', iterableSource([1])).process('operator', {
      open: () => void calls.push('operator open'),
      processElement() {},
      close: () => void calls.push('operator close'),
    })
    stream.sinkTo('plain', createSink('plain'))
    stream.sinkTo('staging', createSink('staging', { state }))
    stream.sinkTo(
      'validated',
      createSink('validated', { state, validate: () => void calls.push('validated validate') }),
    )
  }
}

const ONE_RUN = ['operator close', 'operator open', 'plain open', 'staging open', 'validated open']

test('a first start, and one after a clean stop, have no trial', async () => {
  const fixture = new CheckpointFixture()
  for (let startCount = 0; startCount < 2; startCount++) {
    const calls: string[] = []
    await run(fixture, createJob(calls))
    expect(calls.toSorted()).toEqual(ONE_RUN)
  }
})

test('a trial beside a running owner opens no sink that has state', async () => {
  const fixture = new CheckpointFixture()
  await (await fixture.start({ heartbeatIntervalMs: 0 })).step()
  const calls: string[] = []
  await run(fixture, createJob(calls))
  const trial = ['operator close', 'operator open', 'plain open', 'validated validate']
  expect([calls.slice(0, trial.length).toSorted(), calls.slice(trial.length).toSorted()]).toEqual([trial, ONE_RUN])
})

test.each([
  ['a source', (env, open) => env.fromSource('in', { open })],
  ['a sink', (env, open) => env.fromSource('in', iterableSource([])).sinkTo('out', { open })],
  ['an operator', (env, open) => env.fromSource('in', iterableSource([])).process('op', { open, processElement() {} })],
])('%s that fails to open on the last subtask leaves the owner running', async (_, build) => {
  const fixture = new CheckpointFixture()
  const owner = await fixture.start({ heartbeatIntervalMs: 0 })
  const open = async ({ subtaskIndex }) => {
    if (subtaskIndex === 2) throw new Error('no connection')
    return { poll: () => 'finished', write() {} }
  }
  await expect(run(fixture, (env) => build(env, open), { parallelism: 3 })).rejects.toThrow('no connection')
  await expect(owner.commit()).resolves.toBeDefined()
})

test.each([
  [['a', 'b'], true],
  [['a', 'b', 'c'], true],
  [['a'], true],
  [['a', 'c'], false],
  [['c', 'd'], false],
])('a sink whose endpoints go from a and b to %j: accepted is %s', async (endpoints, isAccepted) => {
  const fixture = new CheckpointFixture()
  const runWith = (names: string[], options = {}) =>
    run(
      fixture,
      (env) =>
        env.fromSource('in', iterableSource([])).sinkTo('out', { endpoints: names, open: () => ({ write() {} }) }),
      options,
    )
  await runWith(['b', 'a'])
  const outcome = await runWith(endpoints).then(
    () => 'accepted',
    ({ code }) => code,
  )
  expect(outcome).toBe(isAccepted ? 'accepted' : 'INCOMPATIBLE_STATE')
  await runWith(endpoints, { allowDroppedState: true })
  await runWith(endpoints)
})
