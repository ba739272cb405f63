import { expect, test } from '@jest/globals'
import { createTestDriver } from '../runtime/test-support/drive.ts'
import deduplicate from './deduplicate.ts'
import enrichFromTable from './enrich-from-table.ts'
import silentSensor from './silent-sensor.ts'
import sustainedBreach from './sustained-breach.ts'

const MINUTE_MS = 60_000

test('a breach alerts once it has lasted five minutes, and the next waits for the cool-down', async () => {
  const driver = await createTestDriver(sustainedBreach, { parallelism: 2 })
  const sendLevels = (byMinute: Record<number, number>) =>
    driver.send(
      'readings',
      ...Object.entries(byMinute).map(([at, vc]) => ({ id: 'a', ts: Number(at) * MINUTE_MS, vc })),
    )
  await driver.send('rules', { key: null, value: 30 })
  await sendLevels({ 0: 40, 4: 20, 10: 40, 12: 50 })
  await driver.checkpoint()
  await driver.restart({ parallelism: 3 })
  await sendLevels({ 16: 20, 20: 40, 30: 20, 70: 40, 80: 40, 81: 20 })
  await driver.send('rules', { key: 'a', value: 50 })
  await sendLevels({ 200: 40, 210: 40 })
  expect(driver.output('alerts')).toEqual([15, 75].map((minute) => ({ id: 'a', at: minute * MINUTE_MS })))
})

test('a sensor is reported an hour after its newest reading', async () => {
  const driver = await createTestDriver(silentSensor)
  const sendReading = (id: string, time: string) => driver.send('readings', { id, at: `2026-03-01T${time}Z` })
  await sendReading('a', '08:30')
  await sendReading('a', '08:00')
  await sendReading('b', '09:30')
  expect(driver.output('alerts')).toEqual([])
  await sendReading('b', '09:31')
  await driver.finish()
  expect(driver.output('alerts')).toEqual(['a has been silent since 2026-03-01T08:30:00.000Z'])
})

test('a reading gets the site that the table has for its sensor, until a tombstone removes it', async () => {
  const driver = await createTestDriver(enrichFromTable, { parallelism: 2 })
  for (const value of [{ site: 'weir' }, { site: 'sluice' }, null]) {
    await driver.send('sensors', { key: 'a', value })
    await driver.send('readings', { id: 'a', ts: 0, vc: 1 })
  }
  expect(driver.output('enriched')).toEqual(['weir', 'sluice', null].map((site) => ({ id: 'a', ts: 0, vc: 1, site })))
})

test('a payment passes once a day, also across a crash', async () => {
  const driver = await createTestDriver(deduplicate)
  await driver.send('payments', { id: 'p', amount: 1 })
  await driver.checkpoint()
  await driver.restart({ parallelism: 2 })
  await driver.advanceTime('23h')
  await driver.send('payments', { id: 'p', amount: 2 })
  await driver.advanceTime('1h')
  await driver.send('payments', { id: 'p', amount: 3 })
  expect(driver.output('unique')).toEqual([1, 3].map((amount) => ({ id: 'p', amount })))
})
