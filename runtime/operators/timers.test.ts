import { describe, expect, jest, test } from '@jest/globals'
import { defineJob, type Collector, type TimerService } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../test-support/drive.ts'

interface Command {
  key?: string
  ts?: number
  call?: keyof TimerService
  time?: number
}

function createTimerJob(onTimer: (time: number, timers: TimerService) => void = () => {}) {
  return defineJob('timers', (env) => {
    env
      .fromSource('in', iterableSource<Command>([]), { timestamp: ({ ts = 0 }) => ts })
      .keyBy(({ key = 'a' }) => key)
      .process('timers', {
        processElement({ call, time, ts }, { timerService }, out: Collector<string>) {
          if (call) timerService[call](time!)
          else out.collect(`record ${ts}`)
        },
        onTimer(time, { key, timeDomain, timestamp, timerService }, out) {
          out.collect(`${key} ${timeDomain} ${time} ${timestamp}`)
          onTimer(time, timerService)
        },
      })
      .print('out')
  })
}

const createEventTimer = (time: number, key = 'a'): Command => ({ call: 'registerEventTimeTimer', time, key })
const createProcessingTimer = (time: number): Command => ({ call: 'registerProcessingTimeTimer', time })

test('event-time timers fire once each, in order, between the records of a batch', async () => {
  const driver = await createTestDriver(createTimerJob())
  const deleted: Command = { call: 'deleteEventTimeTimer', time: 15 }
  await driver.send(
    'in',
    createEventTimer(20),
    createEventTimer(10, 'b'),
    createEventTimer(20),
    createEventTimer(15),
    deleted,
    { ts: 20 },
    { ts: 21 },
    { ts: 22 },
  )
  expect(driver.output('out')).toEqual(['record 20', 'b event 10 10', 'record 21', 'a event 20 20', 'record 22'])
})

test('a processing-time timer fires once after a checkpoint, a crash and a rescale, with no input', async () => {
  const driver = await createTestDriver(createTimerJob())
  await driver.send('in', createProcessingTimer(100), createProcessingTimer(50), {
    call: 'deleteProcessingTimeTimer',
    time: 50,
  })
  await driver.checkpoint()
  await driver.restart({ parallelism: 3 })
  await driver.advanceTime(99)
  expect(driver.output('out')).toEqual([])
  await driver.advanceTime(1)
  await driver.checkpoint()
  await driver.restart({ parallelism: 2 })
  await driver.advanceTime('1h')
  expect(driver.output('out')).toEqual(['a processing 100 undefined'])
})

test('the end of input fires event-time timers, and leaves processing-time ones', async () => {
  const driver = await createTestDriver(createTimerJob())
  await driver.send('in', createEventTimer(1e15), createProcessingTimer(100))
  await driver.finish()
  expect(driver.output('out')).toEqual([`a event ${1e15} ${1e15}`])
})

test('a long run of timers yields to checkpoints, and still precedes the next record', async () => {
  let elapsedMs = 0
  const clock = jest.spyOn(performance, 'now').mockImplementation(() => elapsedMs)
  const driver = await createTestDriver(createTimerJob(() => void (elapsedMs += 10)))
  const keys = Array.from({ length: 7000 }, (_, index) => `k${index}`)
  await driver.send('in', ...keys.map((key, index) => createEventTimer(index + 1, key)))
  await driver.send('in', { ts: 9000 }, { ts: 9001, key: 'k6999' })
  clock.mockRestore()
  const output = driver.output<string>('out')
  expect(output).toHaveLength(keys.length + 2)
  expect(output[output.indexOf('record 9001') - 1]).toBe('k6999 event 7000 7000')
  expect(output.at(-1)).toBe('k6998 event 6999 6999')
})

describe('the job fails on', () => {
  test('a timer that repeats forever after the end of input', async () => {
    const driver = await createTestDriver(createTimerJob((time, timers) => timers.registerEventTimeTimer(time + 1)))
    await driver.send('in', createEventTimer(1))
    await expect(driver.finish()).rejects.toThrow('Stop repeating a timer when currentWatermark() is Infinity')
  })

  test('a time that is not a number', async () => {
    const driver = await createTestDriver(createTimerJob())
    await expect(driver.send('in', createEventTimer(NaN))).rejects.toThrow(/index 0.*NaN as a timer's time/)
  })
})

test('the output of a timer is ahead of the watermark of a chained operator', async () => {
  const job = defineJob('chained', (env) => {
    env
      .fromSource('in', iterableSource<number>([]), { timestamp: (time) => time })
      .keyBy(() => 'a')
      .process('delay', {
        processElement: (time, { timerService }) => timerService.registerEventTimeTimer(time + 5),
        onTimer: (time, _, out) => out.collect(time),
      })
      .process('observe', { processElement: (time, ctx, out) => out.collect([time, ctx.currentWatermark()]) })
      .print('out')
  })
  const driver = await createTestDriver(job)
  await driver.send('in', 10)
  await driver.send('in', 100)
  expect(driver.output('out')).toEqual([[15, 9]])
})
