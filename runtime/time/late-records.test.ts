import { expect, test } from '@jest/globals'
import { defineJob, sideOutput, tumbling, type WindowOptions } from 'millrace'
import { iterableSource } from 'millrace/io'
import { buildGraph } from '../../core/api/job.ts'
import { createTestDriver } from '../test-support/drive.ts'
import { createWarningLogger } from './test-support/driving.ts'

/** Lists timestamps by the second, and then counts those results by the second again. */
function createJob(options: WindowOptions<number> = {}) {
  return defineJob('late', (env) => {
    env
      .fromSource('in', iterableSource<number>([]), { timestamp: (ts) => ts })
      .keyBy(() => 'key')
      .window(tumbling('1s'), options)
      .process('list', (timestamps) => timestamps)
      .keyBy(({ end }) => end)
      .window(tumbling('1s'))
      .process('collect', (results) => results.map(({ value }) => value))
      .map(({ value }) => value)
      .print('out')
  })
}

test.each([undefined, sideOutput('unread')])(
  'with lateData %p, the driver collects a late record once, and a warning says what would admit it',
  async (lateData) => {
    const logger = createWarningLogger()
    const driver = await createTestDriver(createJob({ lateData }), { logger })
    await driver.send('in', 1, 2500, 300)
    expect(logger.warnings).toEqual([
      expect.stringMatching(/'in', index 2: .* 2199 ms behind .* maxOutOfOrderness 2200 ms .* allowedLateness of 2200/),
    ])
    await driver.restart({ parallelism: 2 })
    expect(driver.getLateRecords()).toMatchObject([
      { operatorId: 'list', key: 'key', value: 300, timestamp: 300, watermark: 2499, origin: { position: 2 } },
    ])
  },
)

test("lateData: 'drop' discards late records with no warning, and needs no sink", async () => {
  const logger = createWarningLogger()
  const driver = await createTestDriver(createJob({ lateData: 'drop' }), { logger })
  await driver.send('in', 1, 2500, 300)
  expect([driver.output('out'), driver.getLateRecords(), logger.warnings]).toEqual([[[[1]]], [], []])
})

test('a result that allowedLateness corrects is not late for the next window', async () => {
  const driver = await createTestDriver(createJob({ allowedLateness: '2s' }))
  await driver.send('in', 1, 2999, 300)
  expect(driver.output('out')).toEqual([])
  await driver.send('in', 3000)
  expect([driver.output('out'), driver.getLateRecords()]).toEqual([[[[1], [1, 300]]], []])
})

test('lateData of another type is rejected when the job is built', () => {
  expect(() => buildGraph(createJob({ lateData: 'ignore' as 'drop' }))).toThrow(/lateData is 'drop' or/)
})
