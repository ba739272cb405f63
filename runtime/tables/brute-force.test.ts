import { isDeepStrictEqual } from 'node:util'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, sideOutput } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../test-support/drive.ts'
import { arbitraryDisturbances, runDisturbed, toMultiset } from '../time/test-support/driving.ts'
import { isEqualValue } from './row-values.ts'
import { addTable, toRows } from './test-support/tables.ts'

const integer = (max: number) => fc.noBias(fc.nat(max))

test('top-N equals a sort of the current rows after every batch', async () => {
  const row = fc.record({ group: integer(1), score: integer(12) })
  const change = fc.record({ key: integer(59), value: fc.option(row, { freq: 3 }) })
  const batches = fc.array(fc.array(change, { minLength: 5, maxLength: 15 }), { minLength: 25, maxLength: 30 })
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 4 }), batches, async (limit, changeBatches) => {
    const job = defineJob('job', (env) =>
      addTable<{ group: number; score: number }, number>(env, 'in')
        .mapValues((value, key) => ({ ...value, key }))
        .groupBy(({ group }) => group)
        .topN('top', { limit, score: ({ score }) => score })
        .toStream()
        .print('out'),
    )
    const driver = await createTestDriver(job)
    const rows = new Map<number, { group: number; score: number; key: number }>()
    const getRanking = () => [...rows.values()].toSorted((a, b) => b.score - a.score || a.key - b.key)
    const sendAndCheck = async (changes: (typeof changeBatches)[number]) => {
      await driver.send('in', ...changes.map(({ key, value }) => ({ key, value: value && { ...value } })))
      for (const { key, value } of changes) {
        if (value === null) rows.delete(key)
        else rows.set(key, { ...value, key })
      }
      const groups = [...Map.groupBy(getRanking(), ({ group }) => group)]
      expect(toRows(driver.output('out'))).toEqual(
        Object.fromEntries(groups.map(([group, all]) => [group, all.slice(0, limit)])),
      )
    }
    for (const changes of changeBatches) await sendAndCheck(changes)
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    // Deleting the best rows first exhausts the candidates repeatedly.
    while (rows.size > 0)
      await sendAndCheck(
        getRanking()
          .slice(0, 3)
          .map(({ key }) => ({ key, value: null })),
      )
  })
  await fc.assert(property, { seed: 15, numRuns: 8 })
})

interface Timed {
  key: number
  value: number | null
  time: number
}

const MAX_DISORDER_MS = 20
const late = sideOutput<Timed>('late')

function createAsOfJob(method: 'join' | 'leftJoin', retention: number) {
  return defineJob('job', (env) => {
    const options = { timestamp: ({ time }: Timed) => time, maxOutOfOrderness: MAX_DISORDER_MS }
    const table = env.fromTable('rows', iterableSource<Timed>([]), options).filter((value) => value !== 3)
    const records = env.fromSource('records', iterableSource<Timed>([]), options).keyBy(({ key }) => key)
    const joined = records[method]('join', table, ({ key, time }: Timed, row?: number) => [key, time, row ?? null], {
      asOf: 'eventTime',
      retention,
      lateData: late,
    })
    joined.print('out')
    joined.getSideOutput(late).print('late')
  })
}

test('an as-of join finds the version that held at each timestamp, with crashes and rescales', async () => {
  // Few values, so that updates which leave a row equal are frequent.
  const event = fc.record({
    isRow: fc.boolean(),
    key: integer(2),
    value: fc.option(integer(3), { freq: 4 }),
    delayMs: integer(MAX_DISORDER_MS),
  })
  const property = fc.asyncProperty(
    fc.array(event, { minLength: 100, maxLength: 100 }),
    fc.constantFrom('join', 'leftJoin'),
    fc.constantFrom(0, 30),
    arbitraryDisturbances(100),
    async (events, method, retention, disturbances) => {
      const inputs = events.map(
        ({ isRow, key, value, delayMs }, index) =>
          [isRow ? 'rows' : 'records', { key, value, time: 100 + 2 * index - delayMs }] as const,
      )
      const select = (source: string) => inputs.flatMap(([id, timed]) => (id === source ? timed : []))
      const versions = select('rows').toSorted((a, b) => a.time - b.time)
      const expected = select('records').flatMap(({ key, time }) => {
        const value = versions.findLast((version) => version.key === key && version.time <= time)?.value ?? null
        const row = value === 3 ? null : value
        return row === null && method === 'join' ? [] : [[key, time, row]]
      })
      const getOutput = await runDisturbed(createAsOfJob(method, retention), inputs, disturbances)
      expect(toMultiset(getOutput('out'))).toEqual(toMultiset(expected))
      expect(getOutput('late')).toEqual([])
    },
  )
  await fc.assert(property, { seed: 15, numRuns: 12 })
})

test('an as-of join waits for the table, joins a late record within its retention, and expires older versions', async () => {
  const driver = await createTestDriver(createAsOfJob('leftJoin', 100))
  await driver.send('records', { key: 0, time: 15 }, { key: 0, time: 2000 })
  await driver.send(
    'rows',
    { key: 0, value: 1, time: 10 },
    { key: 1, value: 1, time: 10 },
    { key: 1, value: null, time: 11 },
  )
  expect(driver.output('out')).toEqual([])
  const versions = Array.from({ length: 200 }, (_, index) => ({ key: 0, value: 100 + index, time: 100 + 5 * index }))
  await driver.send('rows', ...versions)
  await driver.send('records', { key: 0, time: 1001 }, { key: 0, time: 900 })
  expect(driver.output('out')).toEqual([
    [0, 15, 1],
    [0, 1001, 280],
  ])
  expect(driver.output('late')).toEqual([{ key: 0, time: 900 }])
  await driver.send('rows', { key: 2, value: 0, time: 1900 })
  expect(await driver.getState('join', 0)).toMatchObject({ versions: [-1095, 299] })
  expect(Object.values((await driver.getState('join', 1)) ?? {}).filter(Boolean)).toEqual([])
})

test('isEqualValue agrees with isDeepStrictEqual', async () => {
  const leaf = fc.constantFrom<unknown>(
    1,
    NaN,
    'a',
    null,
    undefined,
    1n,
    new Date(1),
    new Date(2),
    new Set([1]),
    Buffer.from('a'),
  )
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      leaf,
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom('a', 'constructor'), tie('value'), { noNullPrototype: true }),
    ),
  }))
  await fc.assert(
    fc.asyncProperty(value, value, async (a, b) => isEqualValue(a, b) === isDeepStrictEqual(a, b)),
    { seed: 15, numRuns: 5000 },
  )
})
