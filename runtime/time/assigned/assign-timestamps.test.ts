import { describe, expect, test } from '@jest/globals'
import { count, defineJob, tumbling, type DataStream } from 'millrace'
import { iterableSource } from 'millrace/io'
import { readFixture } from '../../operators/windows/test-support/fixtures.ts'
import { createTestDriver } from '../../test-support/drive.ts'
import { createWarningLogger } from '../test-support/driving.ts'
import { SimulatedRun } from '../test-support/simulated-run.ts'

type Event = { id: string; time: number | string }
type Batch = { events: Event[] }

function countPerMinute(events: DataStream<Event>) {
  return events
    .assignTimestamps('event-time', { timestamp: ({ time }) => time })
    .keyBy(({ id }) => id)
    .window(tumbling('1m'))
    .aggregate('count', count())
    .map(({ start, value }) => `${new Date(start).toISOString().slice(11, 16)} ${value}`)
}

const createBatch = (...times: (number | string)[]) => ({ events: times.map((time) => ({ id: 'a', time })) })

describe.each([
  ['chained to its source', (batches: DataStream<Batch>) => batches.flatMap(({ events }) => events)],
  ['after a keyBy', (batches: DataStream<Batch>) => batches.keyBy(() => 'k').flatMap(({ events }) => events)],
])('assignTimestamps %s', (_, split) => {
  const job = defineJob('job', (env) =>
    countPerMinute(split(env.fromSource('in', iterableSource<Batch>([])))).print('out'),
  )

  test.each([1, 3])('fires the windows of batched events at parallelism %d', async (parallelism) => {
    const driver = await createTestDriver(job, { parallelism })
    await driver.send('in', ...readFixture('batched-event-timestamps').records)
    expect(driver.output('out')).toEqual(['00:00 1', '00:01 1'])
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await driver.send('in', createBatch('2024-01-01T00:01:59Z', '2024-01-01T00:02:00Z', '2024-01-01T00:03:00Z'))
    await driver.finish()
    expect(driver.output('out')).toEqual(['00:00 1', '00:01 1', '00:02 2', '00:03 1'])
    expect(driver.getLateRecords()).toMatchObject([{ value: { time: '2024-01-01T00:01:59Z' } }])
  })

  test('lets no timestamp far in the future make other records late', async () => {
    const logger = createWarningLogger()
    const driver = await createTestDriver(job, { logger })
    await driver.send('in', createBatch(0, 8e15))
    await driver.send('in', createBatch(1, 60_000))
    expect(driver.output('out')).toEqual(['00:00 2'])
    expect(logger.warnings).toEqual([expect.stringMatching(/'event-time'.*index 0.*maxFutureSkew/)])
  })

  test('names the record whose timestamp is not a time', async () => {
    const driver = await createTestDriver(job)
    await expect(driver.send('in', createBatch('noon'))).rejects.toThrow(/'event-time'.*index 0.*'noon'/)
  })
})

test('assignTimestamps keeps a watermark for each partition of its source, also across mapAsync', async () => {
  const run = new SimulatedRun<Batch & { ts: number }>(1, ([batches]) => [
    countPerMinute(batches!.mapAsync(async (batch) => batch).flatMap(({ events }) => events)),
  ])
  // The source's own timestamps say nothing about the order of the events.
  const createPartition = (ts: number, ...times: number[]) => ({
    records: times.map((time) => ({ ...createBatch(time), ts })),
    fault: undefined,
  })
  run.sources[0]!.partitions.push(createPartition(1, 0, 60_000, 180_000), createPartition(2, 1, 60_001, 130_000))
  await run.start(1)
  for (let tick = 0; tick < 3; tick++) {
    await run.settle()
    run.clock.set(run.clock.now() + 1000)
  }
  expect(run.recorders[0]!.values).toEqual(['00:00 2', '00:01 2'])
  expect(run.lateRecorder.values).toEqual([])
  await run.close()
})
