import { expect, test } from '@jest/globals'
import { broadcastState, type Environment } from 'millrace'
import { iterableSource } from 'millrace/io'
import { silentLog, CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { run } from './test-support/run.ts'

/** Emits one record at every start. */
const singleRecordSource = {
  open(context) {
    const partition = context.addPartition('only')
    return { poll: () => (partition.emit('record', 0), 'finished' as const) }
  },
}

/** Each operator appends every rule to each of its states. Returns the states' contents, and the rules emitted. */
async function runWithStates(
  fixture: CheckpointFixture,
  source,
  statesByOperator: Record<string, string[]>,
  options = {},
) {
  const states: Record<string, number[]> = {}
  const emitted: string[] = []
  const build = (env: Environment) => {
    const rules = env.fromSource('rules', source).map((rule: number) => rule * 10)
    const data = env.fromSource('data', singleRecordSource)
    for (const [id, names] of Object.entries(statesByOperator)) {
      data
        .connect(rules.broadcast(Object.fromEntries(names.map((name) => [name, broadcastState<string, number[]>()]))))
        .process(id, {
          processElement(_, { broadcast }) {
            for (const name of names) states[`${id}.${name}`] = broadcast[name].get('all') ?? []
          },
          processBroadcastElement(rule, { broadcast }, out) {
            for (const name of names) broadcast[name].put('all', [...(broadcast[name].get('all') ?? []), rule])
            out.collect(`${id} ${rule}`)
          },
        })
        .sinkTo(`${id}-sink`, { open: () => ({ write: (value: string) => void emitted.push(value) }) })
    }
  }
  await run(fixture, build, options)
  return { states, emitted }
}

test.each([1, 3])('added states get each rule once, and emit none again, at parallelism %d', async (parallelism) => {
  const fixture = new CheckpointFixture()
  const rules = Array.from({ length: 100 }, (_, index) => index)
  await runWithStates(fixture, iterableSource(rules.slice(0, 99)), { first: ['old'] })
  const upgraded = { first: ['old', 'added'], second: ['added'] }
  const all = rules.map((rule) => rule * 10)
  const expected = { 'first.old': all, 'first.added': all, 'second.added': all }
  const { states, emitted } = await runWithStates(fixture, iterableSource(rules), upgraded, { parallelism })
  expect(states).toEqual(expected)
  expect(new Set(emitted)).toEqual(new Set(['first 990', 'second 990']))
  expect(await runWithStates(fixture, iterableSource(rules), upgraded)).toEqual({ states: expected, emitted: [] })
})

test('a rule that arrives during the backfill is applied once', async () => {
  const fixture = new CheckpointFixture()
  const rules = [1, 2]
  await runWithStates(fixture, iterableSource(rules), { first: ['old'] })
  let openCount = 0
  const growing = iterableSource(() => (++openCount > 1 ? [...rules, 3] : rules))
  const { states } = await runWithStates(fixture, growing, { first: ['old', 'added'] })
  expect(states).toEqual({ 'first.old': [10, 20, 30], 'first.added': [10, 20, 30] })
})

test('a source that saves no position is not read again, and a warning says so', async () => {
  const fixture = new CheckpointFixture()
  const warnings = []
  const log = { ...silentLog, warn: (_, message) => void warnings.push(message) }
  let openCount = 0
  const source = { open: () => (openCount++, { poll: () => 'finished' }) }
  await runWithStates(fixture, source, { first: ['old'] }, { log })
  await runWithStates(fixture, source, { first: ['old', 'added'] }, { log })
  expect(openCount).toBe(2)
  expect(warnings).toEqual([expect.stringMatching(/'added' of operator 'first' starts empty/)])
})
