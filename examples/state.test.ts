import { expect, test } from '@jest/globals'
import { createTestDriver } from '../runtime/test-support/drive.ts'
import blacklist from './blacklist.ts'
import clicksPerCategory from './clicks-per-category.ts'
import countPerSubtask from './count-per-subtask.ts'
import logFilter from './log-filter.ts'
import seenSensors from './seen-sensors.ts'
import userSessions from './user-sessions.ts'
import waterAlerts from './water-alerts/kafka.ts'

// What the examples do across crashes, rescales and time. it-tests/examples runs each as the command line does.

test('with no rule the threshold is 0, equal is no alert, and a sensor may have its own rule', async () => {
  const driver = await createTestDriver(waterAlerts, { parallelism: 2 })
  const sendLevels = (id: string, ...levels: number[]) =>
    driver.send('readings', ...levels.map((vc) => ({ id, ts: 0, vc })))
  await sendLevels('a', 0, 1)
  await driver.send('rules', { key: null, value: 30 }, { key: 'b', value: 5 })
  await sendLevels('a', 30, 6)
  await sendLevels('b', 6)
  await driver.send('rules', { key: 'b', value: null })
  await sendLevels('b', 6)
  expect(driver.output('alerts')).toEqual([
    { id: 'a', ts: 0, vc: 1, threshold: 0, breaches: 1 },
    { id: 'b', ts: 0, vc: 6, threshold: 5, breaches: 1 },
  ])
})

test('the total count survives a rescale up and down', async () => {
  const driver = await createTestDriver(countPerSubtask, { parallelism: 2 })
  await driver.send('records', ...Array(8).keys())
  for (const parallelism of [5, 1]) {
    await driver.checkpoint()
    await driver.restart({ parallelism })
  }
  await driver.send('records', 8)
  expect(driver.output('counts').at(-1)).toEqual({ subtask: 0, count: 9 })
})

test('after any restore every subtask knows every sensor, once', async () => {
  const driver = await createTestDriver(seenSensors, { parallelism: 3 })
  await driver.send('sensor-ids', 'a', 'b', 'c')
  for (const parallelism of [3, 4, 2]) {
    await driver.checkpoint()
    await driver.restart({ parallelism })
    await driver.send('sensor-ids', ...Array(parallelism).fill('a'))
    expect(driver.output('known').slice(-parallelism)).toEqual(Array(parallelism).fill(['a', 'b', 'c']))
  }
})

test('after a restore every subtask refuses a banned user', async () => {
  const driver = await createTestDriver(blacklist, { parallelism: 2 })
  await driver.send('requests', { user: 'b', abusive: true })
  await driver.checkpoint()
  await driver.restart({ parallelism: 3 })
  await driver.send('requests', ...Array(3).fill({ user: 'b', abusive: false }))
  expect(driver.output('verdicts')).toEqual(Array(4).fill('b is refused'))
})

test("the log filter's new words survive a restart", async () => {
  const driver = await createTestDriver(logFilter, { parallelism: 2 })
  await driver.send('words', ['timeout'])
  await driver.checkpoint()
  await driver.restart({ parallelism: 3 })
  await driver.send('lines', 'error: gone', 'info: timeout')
  expect(driver.output('passed')).toEqual(['info: timeout'])
})

test('clicks by category are exact after a crash', async () => {
  const driver = await createTestDriver(clicksPerCategory)
  const click = (category: string) => driver.send('clicks', { user: 'a', category })
  await click('books')
  await driver.checkpoint()
  await click('books')
  await driver.restart()
  await click('tools')
  expect(driver.output('counts').at(-1)).toEqual({ user: 'a', counts: { books: 2, tools: 1 } })
})

test('a session expires seven days after its last write', async () => {
  const driver = await createTestDriver(userSessions)
  const visit = (session: string) => driver.send('visits', { user: 'a', session, page: '/' })
  await visit('phone')
  await visit('laptop')
  await driver.advanceTime('6d')
  await visit('laptop')
  await driver.advanceTime('1d')
  await visit('tablet')
  expect(driver.output('active').at(-1)).toEqual({ user: 'a', sessions: ['laptop', 'tablet'] })
})
