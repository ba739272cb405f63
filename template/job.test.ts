import assert from 'node:assert/strict'
import { test } from 'node:test'
import { testDriver } from 'millrace/testing'
import job from './job.ts'

await test('a card alerts once it is over its limit, and a crash loses nothing', async (t) => {
  const driver = await testDriver(job, { parallelism: 2 })
  t.after(() => driver.close())

  await driver.send('limits', { key: '*', value: 100 })
  await driver.send('payments', { card: 'card-1', amount: 60 })
  await driver.checkpoint()
  await driver.restart({ parallelism: 3 })
  await driver.send('payments', { card: 'card-1', amount: 70 }, { card: 'card-2', amount: 20 })

  assert.deepEqual(driver.output('alerts'), [{ card: 'card-1', spent: 130, limit: 100 }])
})
