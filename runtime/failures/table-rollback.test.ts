import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, json, type Environment, type Table } from 'millrace'
import { kafkaSource } from 'millrace/kafka'
import { toRows } from '../tables/test-support/tables.ts'
import { createTestDriver } from '../test-support/drive.ts'

type Numbers = Table<string, number>
type Build = (left: Numbers, right: Numbers, check: <T>(value: T) => T) => Table<any, any>

function createTable(env: Environment, id: string): Numbers {
  return env.fromTable(id, kafkaSource<any>({ topic: id, format: json(), deadLetterTopic: 'dead' }))
}

/** `check` throws if its argument contains a negative number, until `correct` is called. */
async function startJob(build: Build) {
  let isCorrected = false
  const check = (value) => {
    if (!isCorrected && [value].flat().some((n) => n < 0)) throw new Error('negative')
    return value
  }
  const createJob = (options) =>
    defineJob(
      'tables',
      (env) => build(createTable(env, 'left'), createTable(env, 'right'), check).toStream().print('out'),
      options,
    )
  const driver = await createTestDriver(createJob({ onError: 'dead-letter', maxFailureRate: 1 }), { parallelism: 2 })
  const restart = async (options = {}) => {
    await driver.checkpoint()
    await driver.restart(options)
  }
  return {
    driver,
    restart,
    set: (table: string, key: string, value: number | null) => driver.send(table, { key, value }),
    getRows: () => toRows(driver.output('out')),
    correct(options?: object) {
      isCorrected = true
      return restart({ parallelism: 3, ...(options && { job: createJob(options) }) })
    },
  }
}

/** It changes its accumulator in place before it throws. The padding selects the rollback of a large one. */
const collect = (check, paddingLength: number) => ({
  createAccumulator: () => ({ values: [] as number[], padding: 'x'.repeat(paddingLength) }),
  add: (n: number, accumulator) => (accumulator.values.push(n), check(n), accumulator),
  retract: (n: number, accumulator) => (accumulator.values.splice(accumulator.values.indexOf(n), 1), accumulator),
  getResult: ({ values }) => values.toSorted((a, b) => b - a),
})
const groupAll = (table: Numbers) => table.groupBy(() => 'all')
const passThrough = (value) => value

test.each<[string, Build]>([
  ['add', (left, _, check) => groupAll(left).aggregate('all', collect(check, 0))],
  ['add on a large accumulator', (left, _, check) => groupAll(left).aggregate('all', collect(check, 600))],
  [
    'a function of an aggregate',
    (left, _, check) => groupAll(left).aggregate('all', collect(passThrough, 600)).mapValues(check),
  ],
  ['score', (left, _, check) => groupAll(left).topN('all', { limit: 9, score: check })],
  [
    'a function of a top-N',
    (left, _, check) => groupAll(left).topN('all', { limit: 9, score: passThrough }).mapValues(check),
  ],
])('a change that fails in %s has no effect until the job is corrected', async (_, build) => {
  const change = fc.tuple(
    fc.constantFrom('a', 'b', 'c', 'd', 'e'),
    fc.option(fc.integer({ min: -4, max: 9 })),
    fc.nat(15),
  )
  const property = fc.asyncProperty(fc.array(change, { minLength: 25, maxLength: 30 }), async (changes) => {
    const job = await startJob(build)
    const [current, applied] = [new Map<string, number | null>(), new Map<string, number | null>()]
    const expectRows = (rows: typeof current) => {
      const values = [...rows.values()].filter((n) => n !== null).toSorted((a, b) => b - a)
      expect(job.getRows()).toEqual(values.length === 0 ? {} : { all: values })
    }
    let failureCount = 0
    for (const [key, value, restartDraw] of changes) {
      await job.set('left', key, value)
      if (value === null || value >= 0) applied.set(key, value)
      else if (current.get(key) !== value) failureCount++
      current.set(key, value)
      if (restartDraw === 7) await job.restart()
      expectRows(applied)
    }
    await job.correct()
    expectRows(current)
    expect(job.driver.getDeadLetters()).toHaveLength(failureCount)
    await job.driver.close()
  })
  await fc.assert(property, { seed: 17, numRuns: 4 })
})

const joinByKey: Build = (left, right, check) => left.join('join', right, (a, b) => check([a, b]))

test('a join by key keeps the previous row of the side whose change fails', async () => {
  const job = await startJob(joinByKey)
  await job.set('left', 'a', 1)
  await job.set('right', 'a', 10)
  await job.set('left', 'a', -2)
  await job.set('right', 'a', 11)
  expect(job.driver.output('out').map(({ value }: any) => value)).toEqual([
    [1, 10],
    [1, 11],
  ])
  expect(job.driver.getDeadLetters()).toMatchObject([{ sourceId: 'left', position: 1, operatorId: 'join' }])
  await job.correct({ onError: 'fail' })
  expect(job.getRows()).toEqual({ a: [-2, 11] })
})

test('a change that failed because of the other side is applied once that side has changed', async () => {
  const job = await startJob(joinByKey)
  await job.set('left', 'a', -1)
  await job.set('right', 'a', 10)
  expect(job.getRows()).toEqual({})
  await job.set('left', 'a', 1)
  expect(job.getRows()).toEqual({ a: [1, 10] })
})

const joinByForeignKey: Build = (left, right, check) =>
  left.join('join', right, (a, b) => check([a, b]), { foreignKey: (n) => (n % 2 === 0 ? 'even' : 'odd') })

test('a foreign-key join keeps the previous result of each row that fails', async () => {
  const job = await startJob(joinByForeignKey)
  await job.set('right', 'even', 10)
  await job.set('right', 'odd', 11)
  for (const key of 'abc') await job.set('left', key, 1)
  for (const key of 'ab') await job.set('left', key, -2)
  await job.set('right', 'odd', 13)
  expect(job.getRows()).toEqual({ a: [1, 11], b: [1, 11], c: [1, 13] })
  await job.set('left', 'b', null)
  await job.correct()
  expect(job.getRows()).toEqual({ a: [-2, 10], c: [1, 13] })
  expect(job.driver.getDeadLetters()).toMatchObject([{ position: 3, operatorId: 'join' }, { position: 4 }])
})

test('a right row that fails with many left rows is one dead letter', async () => {
  const job = await startJob(joinByForeignKey)
  await job.driver.send('left', ...Array.from({ length: 5000 }, (_, index) => ({ key: `k${index}`, value: 1 })))
  await job.set('right', 'odd', -1)
  expect([job.getRows(), job.driver.getDeadLetters().length]).toEqual([{}, 1])
  await job.correct()
  expect(Object.keys(job.getRows())).toHaveLength(5000)
})
