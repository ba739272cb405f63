import { expect, test } from '@jest/globals'
import { valueState, type KeyedStateOptions } from 'millrace'
import { createTestDriver, definePipelineJob } from '../test-support/drive.ts'

/** Emits each key's previous value, and stores the new one. */
function createPreviousValueJob({
  id = 'remember',
  name = 'last',
  options = {} as KeyedStateOptions<any>,
  before = (input: any) => input,
} = {}) {
  return definePipelineJob((input) =>
    before(input)
      .keyBy(() => 'k')
      .process(id, {
        state: { [name]: valueState(options) },
        processElement(value: unknown, { state }: any, out: any) {
          out.collect(state[name].value() ?? null)
          if (value !== 'peek') state[name].update(value)
        },
      }),
  )
}

async function createCheckpointedDriver() {
  const driver = await createTestDriver(createPreviousValueJob())
  await driver.send('in', { level: 1 })
  await driver.checkpoint()
  const readValue = async () => driver.send('in', 'peek').then(() => driver.output('out').at(-1))
  return { driver, readValue }
}

test('a stateless operator may be inserted', async () => {
  const { driver, readValue } = await createCheckpointedDriver()
  await driver.restart({ job: createPreviousValueJob({ before: (input) => input.filter(Boolean) }), parallelism: 3 })
  expect(await readValue()).toEqual({ level: 1 })
})

test.each([
  [{ id: 'recall' }, /'remember'.*allow-dropped-state/s],
  [{ name: 'previous' }, /'last'.*allow-dropped-state/s],
])('a rename (%j) is rejected with a remedy that works', async (change, message) => {
  const { driver, readValue } = await createCheckpointedDriver()
  await expect(driver.restart({ job: createPreviousValueJob(change) })).rejects.toThrow(message)
  await driver.restart({ allowDroppedState: true })
  expect(await readValue()).toBeNull()
})

test('a migration that throws leaves the checkpoint intact for one that works', async () => {
  const { driver, readValue } = await createCheckpointedDriver()
  const createVersion2 = (migrate: (old: any) => unknown) =>
    createPreviousValueJob({ options: { version: 2, migrate } })
  await expect(driver.restart({ job: createVersion2((old) => old.missing.field) })).rejects.toMatchObject({
    code: 'MIGRATION_FAILED',
  })
  await driver.restart({ job: createVersion2((old) => ({ ...old, unit: 'cm' })) })
  expect(await readValue()).toEqual({ level: 1, unit: 'cm' })
})

test('when a TTL is turned on, old values live for one TTL from then', async () => {
  const { driver, readValue } = await createCheckpointedDriver()
  await driver.advanceTime('1h')
  await driver.checkpoint()
  await driver.restart({ job: createPreviousValueJob({ options: { ttl: 1000 } }) })
  await driver.advanceTime(999)
  expect(await readValue()).toEqual({ level: 1 })
  await driver.advanceTime(1)
  expect(await readValue()).toBeNull()
})
