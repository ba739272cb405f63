import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, test } from '@jest/globals'
import { defineJob, tumbling } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver, definePipelineJob } from '../test-support/drive.ts'

const numbers = Array.from({ length: 20 }, (_, index) => index)

test('preserves the input order at the maximum concurrency', async () => {
  let [runningCount, maxRunningCount] = [0, 0]
  const doubleAfterDelay = async (n: number) => {
    maxRunningCount = Math.max(maxRunningCount, ++runningCount)
    for (let turn = n; turn < numbers.length; turn++) await nextTurn()
    runningCount--
    return n * 2
  }
  const driver = await createTestDriver(
    definePipelineJob((input) => input.mapAsync(doubleAfterDelay, { concurrency: 4 })),
  )
  await driver.send('in', ...numbers)
  await driver.checkpoint()
  await driver.restart({ parallelism: 2 })
  expect([driver.output('out'), maxRunningCount]).toEqual([numbers.map((n) => n * 2), 4])
})

test('results keep their timestamps and are not overtaken by the watermark', async () => {
  const job = defineJob('async', (env) => {
    env
      .fromSource('in', iterableSource<number>([]), { timestamp: (n) => n })
      .mapAsync((n) => nextTurn(`#${n}`))
      .keyBy(() => 'all')
      .window(tumbling(2))
      .process('list', (values) => values.join())
      .map(({ value }) => value)
      .print('out')
  })
  const driver = await createTestDriver(job)
  await driver.send('in', 0, 1, 2, 3, 4)
  expect(driver.output('out')).toEqual(['#0,#1', '#2,#3'])
})

test('a call that fails names its record', async () => {
  const failOnSeven = (n: number) => (n === 7 ? Promise.reject(new Error('no route')) : nextTurn(n))
  const driver = await createTestDriver(definePipelineJob((input) => input.mapAsync(failOnSeven)))
  await expect(driver.send('in', ...numbers)).rejects.toThrow("'in', index 7: no route")
})

test('a call that exceeds the timeout is aborted, and stops the job', async () => {
  let signal: AbortSignal | undefined
  const neverResolve = (_: unknown, callSignal: AbortSignal) => new Promise(() => (signal = callSignal))
  const driver = await createTestDriver(definePipelineJob((input) => input.mapAsync(neverResolve, { timeout: 5 })))
  await expect(driver.send('in', 1)).rejects.toThrow('longer than its timeout of 5 ms')
  expect(signal?.aborted).toBe(true)
})

test('retries a rejection and a timeout with the original input, and ignores the late result', async () => {
  const inputs: unknown[] = []
  const lateResult = Promise.withResolvers<string>()
  const lookUp = async (record: { count: number }) => {
    const attempt = inputs.push(record.count++)
    if (attempt === 1) throw new Error('unavailable')
    if (attempt === 2) return lateResult.promise
    lateResult.resolve('late')
    return nextTurn('found')
  }
  const options = { timeout: 200, retry: { attempts: 3, backoff: 1 } }
  const driver = await createTestDriver(definePipelineJob((input) => input.mapAsync(lookUp, options)))
  await driver.send('in', { count: 0 })
  expect([driver.output('out'), inputs]).toEqual([['found'], [0, 0, 0]])
})

test('fails the job after the last attempt', async () => {
  let callCount = 0
  const reject = () => Promise.reject(new Error(`failure ${++callCount}`))
  const job = definePipelineJob((input) => input.mapAsync(reject, { retry: { attempts: 4, backoff: 0 } }))
  const driver = await createTestDriver(job)
  await expect(driver.send('in', 1)).rejects.toThrow("on the record at 'in', index 0: failure 4 (after 4 attempts)")
})

test('unordered results overtake a slow call, and do not make its result late', async () => {
  const slowCall = Promise.withResolvers<number>()
  const emitted: number[] = []
  const job = defineJob('async', (env) => {
    env
      .fromSource('in', iterableSource<number>([]), { timestamp: (n) => n })
      .mapAsync((n) => (n === 0 ? slowCall.promise : nextTurn(n)), { ordered: false, concurrency: 50 })
      .map((n) => (emitted.push(n) === 2047 && slowCall.resolve(0), n))
      .keyBy(() => 'all')
      .window(tumbling(1000))
      .process('count', (values) => values.length)
      .print('out')
  })
  const driver = await createTestDriver(job)
  await driver.send(
    'in',
    ...Array(2048)
      .keys()
      .map((n) => n * 2),
  )
  await driver.finish()
  expect(emitted.at(-1)).toBe(0)
  expect(driver.output<{ value: number }>('out').map(({ value }) => value)).toEqual([500, 500, 500, 500, 48])
})

test.each([
  { retry: 3 },
  { retry: { attempts: 0 } },
  { retry: { delay: 1 } },
  { retry: { backoff: 'soon' } },
  { ordered: 0 },
])('rejects the options %j', async (options) => {
  const job = definePipelineJob((input) => input.mapAsync(async (n) => n, options as any))
  await expect(createTestDriver(job)).rejects.toMatchObject({ code: 'INVALID_OPTION' })
})

test('a timeout aborts only its own call, among those that started together', async () => {
  const signals: AbortSignal[] = []
  const hangOnce = (n: number, signal: AbortSignal) =>
    signals.push(signal) === 3 ? new Promise(() => {}) : Promise.resolve(n)
  const options = { timeout: 50, retry: { attempts: 2, backoff: 0 } }
  const driver = await createTestDriver(definePipelineJob((input) => input.mapAsync(hangOnce, options)))
  await driver.send('in', ...numbers)
  expect(driver.output('out')).toEqual(numbers)
  expect(signals.flatMap(({ aborted }, index) => (aborted ? [index] : []))).toEqual([2])
})

test('calls that return at once keep the order and the concurrency, and get copies of a reused object', async () => {
  let [runningCount, maxRunningCount] = [0, 0]
  const reused = { n: 0 }
  const getNumber = async (record: { n: number }) => {
    maxRunningCount = Math.max(maxRunningCount, ++runningCount)
    await (record.n % 1000 === 0 ? nextTurn() : undefined)
    runningCount--
    return record.n
  }
  const job = definePipelineJob((input) =>
    input.map((n) => Object.assign(reused, { n })).mapAsync(getNumber, { concurrency: 7 }),
  )
  const driver = await createTestDriver(job)
  const inputs = Array.from({ length: 10_000 }, (_, index) => index)
  await driver.send('in', ...inputs)
  expect([driver.output('out'), maxRunningCount]).toEqual([inputs, 7])
})
