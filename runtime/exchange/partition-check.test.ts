import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, listState, operatorListState, tumbling, valueState } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createStagedSink } from 'millrace/spi'
import { buildGraph } from '../../core/api/job.ts'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { getKeyGroup, getSubtaskIndex } from '../../state/key-groups.ts'
import { getKeyPartition } from '../../state/partition-groups.ts'
import { describeDataflow } from '../cluster/dataflow.ts'
import { createExecutionPlan } from '../plan/execution-plan.ts'
import { createTestDriver } from '../test-support/drive.ts'
import { blockThread, createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'

const partitionedBy = { partitionCount: 5 }
const DECLARED = { partitionedBy }
const KEYS = createRange(20).map((index) => `key-${index}`)
const ROUND_COUNT = 30
const RECORDS = createRange(ROUND_COUNT).flatMap((sequence) => KEYS.map((key) => ({ key, sequence })))

function createPartitionedSource(
  records = RECORDS,
  getPartition = ({ key }) => getKeyPartition(key, partitionedBy),
): any {
  const logs = createRange(5).map((index) => records.filter((record) => getPartition(record) === index))
  return {
    state: { splits: operatorListState<any>({ partitionIndex: ({ index }) => index }) },
    getPartitionIndex: (name) => Number(name.slice(1)),
    open({ state, isRestored, subtaskIndex, parallelism, partitionAssignment, addPartition }) {
      const assigned = createRange(5).filter(
        (index) => (partitionAssignment?.getOwner(index) ?? index % parallelism) === subtaskIndex,
      )
      const splits = isRestored ? state.splits.get() : assigned.map((index) => ({ index, offset: 0 }))
      const partitions = splits.map(({ index }) => addPartition(`p${index}`))
      return {
        poll() {
          splits.forEach((split, position) => {
            const log = logs[split.index]
            for (const end = Math.min(split.offset + 10, log.length); split.offset < end; split.offset++)
              partitions[position].emit({ ...log[split.offset], reader: subtaskIndex }, split.offset)
          })
          return splits.every(({ index, offset }) => offset === logs[index].length) ? 'finished' : 'more'
        },
        snapshotState: () => state.splits.update(splits),
      }
    },
  }
}

const getKey = ({ key }: any) => key
const forward = { processElement: (value, _, out) => out.collect(value) }
const createPlan = (build) => createExecutionPlan(buildGraph(defineJob('job', build)))
const listTopics = (build) => describeDataflow(createPlan(build), 2).queues.map(({ step, ports }) => [step, ports])

test('records stay on the subtask that read them, and meet those of an undeclared input', async () => {
  const sink = new StateSink<any>()
  const job = defineJob('job', (env) => {
    const count =
      (side) =>
      (record, { state, subtaskIndex }, out) => {
        state.count.update((state.count.value() ?? 0) + 1)
        out.collect({ ...record, side, owner: subtaskIndex, count: state.count.value() })
      }
    env
      .fromSource('declared', createPartitionedSource())
      .keyBy(getKey, DECLARED)
      .connect(
        env
          .fromSource(
            'other',
            createPartitionedSource(RECORDS, ({ sequence }: any) => sequence % 5),
          )
          .keyBy(getKey),
      )
      .process('count', {
        state: { count: valueState<number>() },
        processElement1: count(1),
        processElement2: count(2),
      } as any)
      .sinkTo('out', sink)
  })
  await startLiveRun(new CheckpointFixture(), job, { parallelism: 3 }).done
  expect(new Set(sink.values.map(({ owner }) => owner))).toEqual(new Set([0, 1, 2]))
  expect(sink.values.filter(({ side, reader, owner }) => side === 1 && reader !== owner)).toEqual([])
  expect(sink.values.filter(({ count }) => count === 2 * ROUND_COUNT)).toHaveLength(KEYS.length)
})

test.each([1, 2])('a record in another partition stops the job at parallelism %d', async (parallelism) => {
  const expected = getKeyPartition('key-0', partitionedBy)
  const source = createPartitionedSource(RECORDS.slice(0, 1), () => (expected + 1) % 5)
  const job = defineJob('job', (env) =>
    env.fromSource('in', source).keyBy(getKey, DECLARED).process('op', forward).sinkTo('out', new StateSink()),
  )
  await expect(startLiveRun(new CheckpointFixture(), job, { parallelism }).done).rejects.toMatchObject({
    code: 'BAD_KEY',
    message: expect.stringContaining(
      `p${(expected + 1) % 5}, offset 0: the key 'key-0' belongs in partition ${expected} by murmur2 over 5 partitions`,
    ),
  })
})

test('state, timers and order survive crashes, rescales and changes of the declaration', async () => {
  const anyRun = fc.record({
    parallelism: fc.integer({ min: 1, max: 4 }),
    isDeclared: fc.boolean(),
    responseCount: fc.nat(300),
  })
  const property = fc.asyncProperty(fc.array(anyRun, { minLength: 4, maxLength: 4 }), async (runs) => {
    const fixture = new CheckpointFixture()
    const sink = new StateSink<any>()
    for (const [index, { parallelism, isDeclared, responseCount }] of runs.entries()) {
      const isLast = index === runs.length - 1
      let callCount = 0
      let isHanging = false
      const call = async (value) => {
        if (isLast || ++callCount <= responseCount) return value
        isHanging = true
        return new Promise(() => {})
      }
      const job = defineJob('job', (env) =>
        env
          .fromSource('in', createPartitionedSource(), { timestamp: ({ sequence }: any) => 1e12 + sequence })
          .mapAsync(call, { concurrency: 5 })
          .keyBy(getKey, isDeclared ? DECLARED : {})
          .process('count', {
            // The list outgrows one row.
            state: { seen: listState<string>() },
            processElement({ key, sequence }: any, { state, timerService }, out) {
              out.collect({ key, sequence, expected: state.seen.get().length })
              state.seen.add('x'.repeat(300))
              if (sequence === 0) timerService.registerEventTimeTimer(2e12)
            },
            onTimer: (_, { key, state }, out) =>
              out.collect({ key, sequence: ROUND_COUNT, expected: state.seen.get().length }),
          })
          // Its backpressure leaves records in the input of 'count'.
          .mapAsync(call, { concurrency: 3 })
          .sinkTo('out', sink),
      )
      const run = startLiveRun(fixture, job, { parallelism })
      await run.waitUntil(() => isHanging)
      if (isLast) break
      await run.waitForCheckpoints(2)
      await run.crash()
    }
    expect(sink.values).toHaveLength(RECORDS.length + KEYS.length)
    expect(sink.values.find(({ sequence, expected }) => sequence !== expected)).toBeUndefined()
  })
  const toRuns = (...runs) => [
    runs.map(([parallelism, isDeclared]) => ({ parallelism, isDeclared, responseCount: 250 })),
  ]
  // SEED and RUNS widen the search.
  await fc.assert(property, {
    seed: Number(process.env['SEED'] ?? 1),
    numRuns: Number(process.env['RUNS'] ?? 2),
    examples: [toRuns([2, false], [2, true], [3, true], [3, false])],
    endOnFailure: true,
  })
})

test('each key gets each unfinished sweep once, in order, when the declaration changes', async () => {
  const fixture = new CheckpointFixture()
  const sink = new StateSink<any>()
  const records = createRange(3000).map((index) => ({ key: `key-${index}`, sequence: 0 }))
  const runs = [
    { parallelism: 2, options: DECLARED, sweeps: [], responseCount: Infinity },
    { parallelism: 2, options: DECLARED, sweeps: [1, 2], responseCount: 1000 },
    { parallelism: 3, options: {}, sweeps: [1, 2, 3], responseCount: 2000 },
    { parallelism: 2, options: DECLARED, sweeps: [1, 2, 3], responseCount: Infinity },
  ]
  for (const { parallelism, options, sweeps, responseCount } of runs) {
    let [callCount, sweptCount] = [0, 0]
    const job = defineJob('job', (env) =>
      env
        .fromSource('in', createPartitionedSource(records))
        .keyBy(getKey, options)
        .connect(env.fromSource('sweeps', iterableSource<number>(sweeps)).broadcast())
        .process('sweep', {
          state: { seen: listState<number>() },
          processElement: (_, { state }) => state.seen.add(0),
          processBroadcastElement: (sweep, ctx) => ctx.applyToKeyedState(sweep),
          processKeyedState(sweep: number, { state }, out) {
            out.collect({ sweep, expected: state.seen.get().length })
            state.seen.add(sweep)
            // Limits the keys in one time slice, so that backpressure stops the sweeps before their end.
            if (++sweptCount % 20 === 0 && responseCount < Infinity) blockThread(1)
          },
        })
        .mapAsync(async (value) => (++callCount <= responseCount ? value : new Promise(() => {})), { concurrency: 3 })
        .sinkTo('out', sink),
    )
    const run = startLiveRun(fixture, job, { parallelism })
    if (responseCount === Infinity) await run.done
    else {
      await run.waitUntil(() => callCount > responseCount)
      await run.waitForCheckpoints(2)
      await run.crash()
      expect(sweptCount).toBeLessThan(2 * records.length)
    }
  }
  expect(sink.values).toHaveLength(3 * records.length)
  expect(sink.values.find(({ sweep, expected }) => sweep !== expected)).toBeUndefined()
})

const listSequences = (records, key) => records.filter((record) => record.key === key).map(({ sequence }) => sequence)

test.each([2, 3])(
  'records in flight at an operator with no state survive the removal of the declaration, at parallelism %d',
  async (parallelism) => {
    const fixture = new CheckpointFixture()
    const sink = new StateSink<any>()
    const createJob = (options, call) =>
      defineJob('job', (env) =>
        env
          .fromSource('in', createPartitionedSource())
          .keyBy(getKey, options)
          .mapAsync(call, { concurrency: 2 })
          .sinkTo('out', sink),
      )
    let callCount = 0
    const hang = () => new Promise(() => callCount++)
    const run = startLiveRun(fixture, createJob(DECLARED, hang), { parallelism: 2 })
    await run.waitUntil(() => callCount === 4)
    await run.waitForCheckpoints(2)
    await run.crash()
    const respond = async (record) => (record.sequence === 0 ? sleep(5, record) : record)
    await startLiveRun(fixture, createJob({}, respond), { parallelism }).done
    for (const key of KEYS) expect(listSequences(sink.values, key)).toEqual(createRange(ROUND_COUNT))
  },
)

test("a sink's backlog is delivered before newer records of its keys once the declaration is added", async () => {
  const fixture = new CheckpointFixture()
  const delivered: any[] = []
  const createJob = (options, records, beforeDelivery) =>
    defineJob('job', (env) => {
      const sink = createStagedSink({
        description: 'The destination',
        startsWithBacklog: true,
        open: () => ({
          encode(record, out) {
            out.raw(Buffer.from(JSON.stringify(record)))
            return ''
          },
          async deliver({ batch, acknowledge, signal }) {
            const batchRecords = createRange(batch.recordCount).map((index) =>
              JSON.parse(batch.getBytes(index, index + 1).toString()),
            )
            await beforeDelivery(batchRecords, signal)
            delivered.push(...batchRecords)
            acknowledge(0, batch.recordCount)
          },
        }),
      })
      env.fromSource('in', createPartitionedSource(records)).keyBy(getKey, options).sinkTo('out', sink)
    })
  // Only subtask 0 has a backlog, so the other could deliver newer records at once.
  const keys = KEYS.filter((key) => getSubtaskIndex(getKeyGroup(key), 2) === 0)
  const records = RECORDS.filter(({ key }) => keys.includes(key))
  let isHanging = false
  const hang = (_, signal) => ((isHanging = true), sleep(60_000, undefined, { signal }))
  const run = startLiveRun(fixture, createJob({}, records.slice(0, keys.length), hang), { parallelism: 2 })
  await run.waitUntil(() => isHanging)
  await run.crash()
  const delayBacklog = ([{ sequence }]) => sleep(sequence === 0 ? 200 : 0)
  await startLiveRun(fixture, createJob(DECLARED, records, delayBacklog), { parallelism: 2 }).done
  for (const key of keys) expect(listSequences(delivered, key)).toEqual(createRange(ROUND_COUNT))
})

test('the test driver runs such a job at any parallelism', async () => {
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', createPartitionedSource())
      .keyBy(getKey, DECLARED)
      .reduce('first', (first) => first)
      .print('out'),
  )
  const driver = await createTestDriver(job, { parallelism: 3 })
  await driver.send('in', ...RECORDS.slice(0, 2 * KEYS.length))
  await driver.restart({ parallelism: 2 })
  for (const key of KEYS) expect(Object.values((await driver.getState('first', key))!)).toEqual([{ key, sequence: 0 }])
})

test("a table's rows reach the subtask of the declared input's key", async () => {
  const job = defineJob('job', (env) => {
    const rows = env.fromTable('rows', iterableSource<any>([]))
    env
      .fromSource('in', createPartitionedSource())
      .keyBy(getKey, DECLARED)
      .join('join', rows, (_, row) => row)
      .print('out')
  })
  const driver = await createTestDriver(job, { parallelism: 3 })
  await driver.send('rows', ...KEYS.map((key) => ({ key, value: key })))
  await driver.send('in', ...RECORDS.slice(0, KEYS.length))
  expect(new Set(driver.output('out'))).toEqual(new Set(KEYS))
})

test('only undeclared inputs have a repartition topic, unless the job assigns timestamps', () => {
  const read = (env, id) => env.fromSource(id, createPartitionedSource())
  expect(
    listTopics((env) =>
      read(env, 'a')
        .union(read(env, 'b'))
        .keyBy(getKey, DECLARED)
        .process('first', forward)
        .keyBy(getKey, DECLARED)
        .connect(read(env, 'c').keyBy(getKey))
        .process('second', { processElement1() {}, processElement2() {} })
        .print(),
    ),
  ).toEqual([['second', [1]]])
  expect(
    listTopics((env) =>
      read(env, 'a')
        .assignTimestamps('time', { timestamp: () => 0 })
        .keyBy(getKey, DECLARED)
        .window(tumbling('1s'))
        .process('count', () => 0)
        .print(),
    ),
  ).toEqual([['count', [0]]])
})

test.each([
  [(input) => input.rebalance().map(String).keyBy(getKey, DECLARED).print(), "the rebalance before 'map"],
  [
    (input) => input.keyBy(getKey).process('op', forward).keyBy(getKey, DECLARED).print(),
    "the keyBy before 'op' moves its records",
  ],
  [
    (_, env) => env.fromSource('list', iterableSource([])).keyBy(getKey, DECLARED).print(),
    "source 'list' has no numbered partitions",
  ],
  [
    (input) =>
      input
        .keyBy(getKey, DECLARED)
        .connect(input.broadcast())
        .process('op', { ...forward, processBroadcastElement() {} })
        .print(),
    "'in' also feeds a broadcast",
  ],
  [
    (input) => [5, 6].forEach((partitionCount) => input.keyBy(getKey, { partitionedBy: { partitionCount } }).print()),
    'both by murmur2 over 5 partitions and by murmur2 over 6 partitions',
  ],
  [(input) => input.keyBy(getKey, { partitionedBy: true }), 'must be an object such as'],
  [(input) => input.keyBy(getKey, { partitionedBy: {} }), 'partitionCount must be a whole number'],
  [
    (input) => input.keyBy(getKey, { partitionedBy: { partitionCount: 1, partitioner: 'md5' } }),
    "one of 'murmur2', 'crc32'",
  ],
])('a declaration that cannot hold is refused: %#', (build, message) => {
  expect(() => createPlan((env) => build(env.fromSource('in', createPartitionedSource()), env))).toThrow(message)
})
