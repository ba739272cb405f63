import { expect, test } from '@jest/globals'
import { broadcastState, defineJob, sideOutput } from 'millrace'
import { iterableSource } from 'millrace/io'
import { testDriver } from 'millrace/testing'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { blockThread, createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'

/** Defers the even numbers, which it emits as one list, and emits each odd number at once. */
function createBundler(tag?) {
  let numbers: number[] = []
  const emit = (value, context, out) => (tag ? context.output(tag, value) : out.collect(value))
  return {
    processElement(number, context, out) {
      if (number % 2 === 0 && context.bundle.add()) numbers.push(number)
      else emit([number], context, out)
      if (number === 100) context.bundle.finish()
    },
    finishBundle(context, out) {
      emit(numbers, context, out)
      numbers = []
    },
  }
}

/** Each number is its own timestamp. The sink gets each list, with the timestamp and watermark that it arrived with. */
function defineBundleJob({ tag, onError }: any = {}) {
  const build = (env) => {
    const source = env.fromSource('numbers', iterableSource([]), { timestamp: (n) => n, maxOutOfOrderness: 0 })
    const bundled = source.process('bundle', createBundler(tag))
    ;(tag ? bundled.getSideOutput(tag) : bundled)
      .keyBy(() => 'all')
      .process('observe', {
        processElement: (numbers, { timestamp, currentWatermark }, out) =>
          out.collect({ numbers, timestamp, watermark: currentWatermark() }),
        onTimer() {},
      })
      .print('out')
  }
  return defineJob('bundles', build, { onError })
}

async function runNumbers(job, ...inputs: number[][]) {
  const driver = await testDriver(job)
  try {
    for (const numbers of inputs) await driver.send('numbers', ...numbers)
    return driver.output('out') as any[]
  } finally {
    await driver.close()
  }
}

test.each([
  ['main', undefined],
  ['side', sideOutput('lists')],
])('the watermark of the %s output stays behind a bundle until no input is waiting', async (_, tag) => {
  expect(await runNumbers(defineBundleJob({ tag }), [1], [10, 11, 12, 13], [21])).toEqual([
    { numbers: [1], timestamp: 1, watermark: -Infinity },
    { numbers: [11], timestamp: 11, watermark: 0 },
    { numbers: [13], timestamp: 13, watermark: 0 },
    { numbers: [10, 12], timestamp: 12, watermark: 0 },
    { numbers: [21], timestamp: 21, watermark: 12 },
  ])
})

test('ctx.bundle.finish calls finishBundle at once', async () => {
  const output = await runNumbers(defineBundleJob(), [98, 100, 101, 102])
  expect(output.map(({ numbers }) => numbers)).toEqual([[98, 100], [101], [102]])
})

test("ctx.bundle.add returns false with onError: 'dead-letter'", async () => {
  const output = await runNumbers(defineBundleJob({ onError: 'dead-letter' }), [2, 3, 4])
  expect(output.map(({ numbers }) => numbers)).toEqual([[2], [3], [4]])
})

test.each([
  [undefined, 'ctx.bundle needs a finishBundle handler'],
  [(context) => void context.bundle.add(), 'ctx.bundle.add was called in finishBundle'],
])('a misuse of ctx.bundle fails the job (%#)', async (finishBundle, message) => {
  const job = defineJob('misuse', (env) => {
    const numbers = env.fromSource('numbers', iterableSource([]))
    numbers.process('bundle', { processElement: (_, { bundle }) => void bundle.add(), finishBundle }).print('out')
  })
  await expect(runNumbers(job, [1])).rejects.toThrow(message)
})

test('each bundled record of a backlog is emitted exactly once through crashes', async () => {
  const numbers = createRange(3000)
  const sink = new StateSink<number[]>()
  const job = defineJob('backlog', (env) => {
    env
      .fromSource('numbers', iterableSource(numbers))
      .filter((number) => (blockThread(number % 20 === 0 ? 1 : 0), true))
      .process('bundle', createBundler())
      .keyBy(() => 'all')
      .sinkTo('out', sink)
  })
  const fixture = new CheckpointFixture()
  for (const count of [300, 1000]) {
    const run = startLiveRun(fixture, job)
    await run.waitUntil(() => sink.values.flat().length >= count)
    await run.crash()
  }
  await startLiveRun(fixture, job).done
  expect(sink.values.flat().toSorted((a, b) => a - b)).toEqual(numbers)
})

test('the output of a function with bundles advances the watermark of a later assignTimestamps', async () => {
  const job = defineJob('assigned', (env) => {
    env
      .fromSource('numbers', iterableSource([]))
      .process('bundle', createBundler())
      .assignTimestamps('event-time', { timestamp: (numbers: any) => numbers.at(-1) })
      .keyBy(() => 'all')
      .process('observe', {
        processElement: (_, context, out) => out.collect(context.currentWatermark()),
        onTimer() {},
      })
      .print('out')
  })
  expect(await runNumbers(job, [10], [20], [30])).toEqual([-Infinity, 9, 19])
})

test('ctx.bundle.add returns false before a broadcast, whose records must be the same in each task of a cluster', async () => {
  const job = defineJob('broadcast', (env) => {
    const lists = env.fromSource('numbers', iterableSource([])).process('bundle', createBundler())
    env
      .fromSource('records', iterableSource([]))
      .connect(lists.broadcast({ lists: broadcastState() }))
      .process('observe', { processElement() {}, processBroadcastElement: (numbers, _, out) => out.collect(numbers) })
      .print('out')
  })
  expect(await runNumbers(job, [2, 4])).toEqual([[2], [4]])
})
