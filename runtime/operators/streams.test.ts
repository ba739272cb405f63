import { describe, expect, test } from '@jest/globals'
import { broadcastState, defineJob, listState, sideOutput, valueState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver, definePipelineJob } from '../test-support/drive.ts'

const createEmptySource = () => iterableSource<any>([])

test('chained operators run in order, and a stream may feed several', async () => {
  const driver = await createTestDriver(
    defineJob('operators', (env) => {
      const odd = env.fromSource('in', createEmptySource()).filter((n) => n % 2)
      odd.flatMap((n) => [n, n]).print('twice')
      odd.map((n) => -n).print('negated')
    }),
  )
  await driver.send('in', 1, 2, 3)
  expect([driver.output('twice'), driver.output('negated')]).toEqual([
    [1, 1, 3, 3],
    [-1, -3],
  ])
})

test('a side output is a separate stream', async () => {
  const small = sideOutput<number>('small')
  const driver = await createTestDriver(
    defineJob('side', (env) => {
      const large = env.fromSource('in', createEmptySource()).process('split', {
        processElement: (n, { output }, out: Collector<number>) => (n < 10 ? output(small, n) : out.collect(n)),
      })
      large.print('large')
      large.getSideOutput(small).print('small')
    }),
  )
  await driver.send('in', 1, 20, 3)
  expect([driver.output('small'), driver.output('large')]).toEqual([[1, 3], [20]])
})

test("1, '1' and 1n are three keys", async () => {
  const counts = definePipelineJob((input) =>
    input
      .map((key) => ({ key, n: 1 }))
      .keyBy(({ key }) => key)
      .reduce('count', (a, b) => ({ ...a, n: a.n + b.n })),
  )
  const driver = await createTestDriver(counts)
  await driver.send('in', 1, '1', 1n, 1)
  expect(driver.output<any>('out').map(({ n }) => n)).toEqual([1, 1, 1, 2])
})

test('an object that is modified after it has crossed a keyBy arrives unchanged', async () => {
  const shared = { n: 0 }
  const driver = await createTestDriver(
    definePipelineJob((input) =>
      input
        .map((n) => Object.assign(shared, { n }))
        .keyBy(() => 'k')
        .map(({ n }) => n),
    ),
  )
  await driver.send('in', 1, 2, 3)
  expect(driver.output('out')).toEqual([1, 2, 3])
})

describe('an invalid job is rejected when it is built', () => {
  const processElement = () => {}
  test.each<[string, (input: any, env: any) => unknown, string]>([
    ['an id used twice', (input) => input.process('in', { processElement }), "Two operators have the id 'in'"],
    ['no id', (input) => input.process({ processElement }), "process's first argument must be a name"],
    ['no handler', (input) => input.process('p', {}), "processElement of 'p' must be a function"],
    [
      'keyed state with no keys',
      (input) => input.process('p', { state: { s: listState() }, processElement }),
      "keyed state 's', but its stream has no keys",
    ],
    [
      'timers with no keys',
      (input) => input.process('p', { processElement, onTimer() {} }),
      'has timers, but its stream has no keys',
    ],
    [
      'a keyed stream connected to one without keys',
      (input) => input.keyBy(String).connect(input),
      'keyed if and only if',
    ],
    [
      'keyed state in a broadcast',
      (input) =>
        input
          .connect(input.broadcast({ s: valueState() }))
          .process('p', { processElement, processBroadcastElement() {} }),
      'takes only broadcastState()',
    ],
    ['a side output of a map', (input) => input.map(String).getSideOutput(sideOutput('late')), "no side output 'late'"],
    ['run options in defineJob', () => defineJob('j', () => {}, { parallelism: 2 } as any), 'Give parallelism to run'],
    [
      'a misspelt option',
      (_, env) => env.fromSource('b', createEmptySource(), { timestamps: Number }),
      "no option 'timestamps'",
    ],
  ])('%s', async (_, build, message) => {
    await expect(
      createTestDriver(defineJob('bad', (env) => build(env.fromSource('in', createEmptySource()), env))),
    ).rejects.toThrow(message)
  })
})

describe('a failure names the operator and the record', () => {
  class Point {}
  const createFailingJob = (action: (out: Collector<any>, ctx: any) => any) =>
    definePipelineJob((input) =>
      input.keyBy(String).process('p', {
        state: { s: valueState() },
        processElement: (n, ctx, out) => (n === 2 ? action(out, ctx) : undefined),
      }),
    )
  test.each([
    [
      'a throw',
      createFailingJob(() => JSON.parse('{')),
      'HANDLER_FAILED',
      /^'p' failed on the record at 'in', index 1: /,
    ],
    ['an async handler', createFailingJob(async () => {}), 'INVALID_JOB', /'p' failed .* must be synchronous/],
    [
      'a class instance in state',
      createFailingJob((_, { state }) => state.s.update(new Point())),
      'UNSTORABLE_VALUE',
      /index 1: .*'s'.*Point/,
    ],
    [
      'a class instance at a keyBy',
      definePipelineJob((input) =>
        input
          .map(() => new Point())
          .keyBy(() => 1)
          .map(String),
      ),
      'UNSTORABLE_VALUE',
      /keyBy.* index 0: .*Point/,
    ],
    [
      'a missing key',
      definePipelineJob((input) => input.keyBy((n) => n.id).map(String)),
      'BAD_KEY',
      /keyBy.* index 0: .*undefined/,
    ],
  ])('%s', async (_, job, code, message) => {
    const driver = await createTestDriver(job, { parallelism: 2 })
    await expect(driver.send('in', 1, 2, 3)).rejects.toMatchObject({ code, message: expect.stringMatching(message) })
  })
})

test('output after a handler has returned is rejected', async () => {
  let leaked: Collector<number>
  const driver = await createTestDriver(
    definePipelineJob((input) => input.process('p', { processElement: (_, __, out) => void (leaked = out) })),
  )
  await driver.send('in', 1)
  expect(() => leaked.collect(1)).toThrow('after its handler returned')
})

test('broadcast state is read-only outside processBroadcastElement', async () => {
  const job = defineJob('rules', (env) => {
    const rules = env.fromSource('rules', createEmptySource()).broadcast({ limits: broadcastState<string, number>() })
    env
      .fromSource('in', createEmptySource())
      .connect(rules)
      .process('p', {
        processElement: (_, { broadcast }) => (broadcast.limits as any).put('a', 1),
        processBroadcastElement() {},
      })
  })
  await expect((await createTestDriver(job)).send('in', 1)).rejects.toThrow(/'limits'.*processBroadcastElement/)
})
