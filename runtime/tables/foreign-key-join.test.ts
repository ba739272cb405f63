import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob } from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { createTestDriver } from '../test-support/drive.ts'
import { blockThread, createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'
import { Move, type LookupResult } from './changes.ts'
import { addTable, toRows } from './test-support/tables.ts'

/**
 * Returns what the lookup emits for the row `key`, by foreign key. `null` deletes the row. Each left value is its
 * sequence number, and a change of the right row follows it.
 */
function listResults(key: number, foreignKeys: (number | null)[]): LookupResult[][] {
  const results: LookupResult[][] = [[], [], []]
  foreignKeys.forEach((foreignKey, index) => {
    const previous = foreignKeys[index - 1] ?? null
    const sequence = index + 1
    const isMove = previous !== null && foreignKey !== null && previous !== foreignKey
    if (previous !== foreignKey && previous !== null) {
      const move = isMove ? Move.leave : Move.none
      results[previous]!.push({ key, left: null, right: null, foreignKey: undefined, sequence, move })
    }
    if (foreignKey === null) return
    results[foreignKey]!.push(
      { key, left: sequence, right: 'old', foreignKey, sequence, move: isMove ? Move.arrive : Move.none },
      { key, left: undefined, right: `row ${foreignKey}`, foreignKey, sequence: 0, move: Move.none },
    )
  })
  return results
}

test('in any interleaving of its foreign keys, a row ends with its last result and a deleted row with no state', async () => {
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource<LookupResult>([]))
      .keyBy(({ key }) => key)
      .addOperator({
        kind: 'foreignKeyJoin',
        id: 'join',
        type: 'inner',
        joiner: (left, right) => [left, right],
        definitionText: '',
      }),
  )
  const driver = await createTestDriver(job)
  let key = 0
  const history = fc.array(fc.option(fc.nat(2), { freq: 4 }), { minLength: 1, maxLength: 10 })
  const property = fc.asyncProperty(
    history,
    fc.array(fc.nat(5), { minLength: 30, maxLength: 30 }),
    async (foreignKeys, choices) => {
      const channels = listResults(++key, foreignKeys)
      const interleaved: LookupResult[] = []
      for (let open; (open = channels.filter(({ length }) => length > 0)).length > 0;)
        interleaved.push(open[choices[interleaved.length]! % open.length]!.shift()!)
      await driver.send('in', ...interleaved)
      const states = Object.entries((await driver.getState('join', key)) ?? {}).filter(
        ([, value]) => value !== undefined,
      )
      const [left, foreignKey] = [foreignKeys.length, foreignKeys.at(-1)]
      const expected = foreignKey === null ? {} : { row: [left, `row ${foreignKey}`], left, foreignKey, sequence: left }
      expect(Object.fromEntries(states)).toEqual(expected)
    },
  )
  await fc.assert(property, { seed: 15, numRuns: 300 })
})

test('checkpoints pass during a fan-out, and it resumes after a crash and a rescale', async () => {
  const keys = createRange(1500)
  const fixture = new CheckpointFixture()
  const sink = new StateSink()
  let joinCount = 0
  const createJob = (name: string, delayMs: number) =>
    defineJob('job', (env) => {
      const names = ['old', name].slice(0, name === 'old' ? 1 : 2).map((value) => ({ key: 0, value }))
      const customers = env.fromTable('customers', iterableSource(names))
      const orders = env.fromTable('orders', iterableSource(keys.map((key) => ({ key, value: 0 }))))
      const joinSlowly = (_: number, customer: string) => (joinCount++, blockThread(delayMs), customer)
      orders.join('join', customers, joinSlowly, { foreignKey: (customer) => customer }).sinkTo('out', sink)
    })
  await startLiveRun(fixture, createJob('old', 0)).done
  joinCount = 0
  const run = startLiveRun(fixture, createJob('new', 5))
  await run.waitUntil(() => sink.values.length > keys.length)
  await run.waitForCheckpoints(1)
  await run.crash()
  expect(joinCount).toBeLessThan(keys.length)
  joinCount = 0
  await startLiveRun(fixture, createJob('new', 0), { parallelism: 2 }).done
  expect(joinCount).toBeLessThan(keys.length)
  expect(toRows(sink.values)).toEqual(Object.fromEntries(keys.map((key) => [key, 'new'])))
})

test('the dependants of a row are found whatever their keys, and however many there are', async () => {
  const job = defineJob('job', (env) =>
    addTable<number, any>(env, 'orders')
      .join('join', addTable<string, number>(env, 'customers'), (_, name) => name, { foreignKey: (id) => id })
      .toStream()
      .print('out'),
  )
  const driver = await createTestDriver(job)
  const specialKeys = [
    1,
    '1',
    1n,
    11,
    -0.5,
    Infinity,
    '',
    'a\t1',
    'a',
    'a\nsb',
    'b',
    '\ud800',
    'x'.repeat(500),
    { id: 1 },
    true,
  ]
  const keys = [...specialKeys, ...createRange(200).map((index) => `order-${index}`)]
  const movedKeys = keys.filter((_, index) => index % 3 === 0)
  await driver.send('orders', ...keys.map((key) => ({ key, value: 1 })))
  await driver.send('orders', ...movedKeys.map((key) => ({ key, value: 2 })))
  await driver.checkpoint()
  await driver.restart({ parallelism: 2 })
  await driver.send('customers', { key: 1, value: 'first' }, { key: 2, value: 'second' })
  const expected = keys.map((key) => ({ key, value: movedKeys.includes(key) ? 'second' : 'first' }))
  expect(new Set(driver.output('out'))).toEqual(new Set(expected))
})
