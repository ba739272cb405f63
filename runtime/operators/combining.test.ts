import { expect, test } from '@jest/globals'
import { defineJob, valueState, type Collector, type DataStream } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../test-support/drive.ts'

type Pair = [key: string, n: number]

function createTwoSourceJob(combine: (a: DataStream<Pair>, b: DataStream<Pair>) => DataStream<unknown>) {
  return defineJob('two', (env) => {
    combine(env.fromSource('a', iterableSource<Pair>([])), env.fromSource('b', iterableSource<Pair>([]))).print('out')
  })
}

async function runWithCrash(job: ReturnType<typeof createTwoSourceJob>) {
  const driver = await createTestDriver(job, { parallelism: 2 })
  await driver.send('a', ['x', 1])
  await driver.checkpoint()
  await driver.send('b', ['x', 10])
  await driver.restart({ parallelism: 3 })
  await driver.send('b', ['y', 20])
  await driver.send('a', ['x', 2])
  return driver.output('out').join(' ')
}

test('reduce over a union emits each running result, also if the reducer changes it in place', async () => {
  const job = createTwoSourceJob((a, b) =>
    a
      .union(b)
      .keyBy(([key]) => key)
      .reduce('sum', (sum, [, n]) => ((sum[1] += n), sum)),
  )
  expect(await runWithCrash(job)).toBe('x,1 x,11 y,20 x,13')
})

test('a union of a stream with itself has each record twice', async () => {
  expect(await runWithCrash(createTwoSourceJob((a) => a.union(a)))).toBe('x,1 x,1 x,2 x,2')
})

test('two connected keyed streams share the state of a key', async () => {
  const job = createTwoSourceJob((a, b) =>
    a
      .keyBy(([key]) => key)
      .connect(b.keyBy(([key]) => key))
      .process('pair', {
        state: { latest: valueState<number>() },
        processElement1: ([, n], { state }) => state.latest.update(n),
        processElement2([key, n], { state }, out: Collector<string>) {
          out.collect(`${key}:${state.latest.value()}:${n}`)
        },
      }),
  )
  expect(await runWithCrash(job)).toBe('x:1:10 y:undefined:20')
})

test('a handler may reuse the object that it emits into a union', async () => {
  const job = createTwoSourceJob((a, b) =>
    a
      .process('count-down', {
        processElement([key, count], _, out: Collector<Pair>) {
          for (const pair: Pair = [key, count]; pair[1] > 0; pair[1]--) out.collect(pair)
        },
      })
      .union(b),
  )
  const driver = await createTestDriver(job)
  await driver.send('a', ['x', 3])
  expect(driver.output('out').join(' ')).toBe('x,3 x,2 x,1')
})
