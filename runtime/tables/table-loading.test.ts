import { setTimeout as sleep } from 'node:timers/promises'
import { expect, jest, test } from '@jest/globals'
import { count, defineJob, tumbling, type DataStream, type Environment, type Table } from 'millrace'
import { iterableSource } from 'millrace/io'
import { buildGraph } from '../../core/api/job.ts'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { createExecutionPlan } from '../plan/execution-plan.ts'
import { blockThread, createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'
import { NOT_STARTED, type Progress } from '../time/progress.ts'
import { TableLoading } from './table-loading.ts'

const ROW_COUNT = 3000
/** The streams ask for the last rows first. */
const KEYS = createRange(200).map((index) => ROW_COUNT - 1 - index)

function addTable(env: Environment, id: string, onRow = () => {}) {
  const rows = createRange(ROW_COUNT).map((key) => ({ key, value: key }))
  return env.fromTable(id, iterableSource(rows), { timestamp: () => (onRow(), 0) })
}

function lookUp(stream: DataStream<number>, id: string, table: Table<number, number>, options = {}) {
  return stream.keyBy((key) => key).leftJoin(id, table, (_, row) => row ?? -1, options)
}

const addKeys = (env: Environment) => env.fromSource('keys', iterableSource(KEYS), { timestamp: () => 1 })
const sort = (values: number[]) => values.toSorted((a, b) => b - a)

async function* queryRows(startDelayMs: number) {
  await sleep(startDelayMs)
  for (let key = 0; key < ROW_COUNT; key++) {
    if (key % 1000 === 999) await sleep(5)
    yield { key, value: key }
  }
}

const dataflows: Record<string, (env: Environment) => DataStream<number>> = {
  'a source': (env) => lookUp(addKeys(env), 'join', addTable(env, 'rows')),
  'a source, as of event time': (env) => lookUp(addKeys(env), 'join', addTable(env, 'rows'), { asOf: 'eventTime' }),
  'an async iterable': (env) =>
    lookUp(
      addKeys(env),
      'join',
      env.fromTable(
        'rows',
        iterableSource(() => queryRows(50)),
      ),
    ),
  'an async iterable that stays open': (env) => {
    async function* followRows() {
      await sleep(300)
      for (const key of KEYS) yield { key, value: key }
      await new Promise(() => {})
    }
    return lookUp(addKeys(env), 'join', env.fromTable('rows', iterableSource(followRows, { backlogTimeout: 100 })))
  },
  'the source of the stream': (env) => {
    const rows = addTable(env, 'rows')
    const keys = rows.toStream().flatMap(({ key }) => KEYS.slice(key, key + 1))
    return lookUp(keys, 'join', rows)
  },
  'a fan-out that outlasts the backlog': (env) => {
    const factors = env.fromTable('factors', iterableSource([0, 1].map((value) => ({ key: 'all', value }))))
    const slowFactors = factors.mapValues((factor) => (blockThread(50), factor))
    const rows = addTable(env, 'rows').join('scaled', slowFactors, (row, factor) => row * factor, {
      foreignKey: () => 'all',
    })
    return lookUp(addKeys(env), 'join', rows)
  },
  'a stream of changes': (env) => {
    const changes = addTable(env, 'rows').toStream()
    return lookUp(addKeys(env), 'join', changes.mapAsync(async (change) => change).toTable('copy'))
  },
  'two sources in turn': (env) =>
    lookUp(lookUp(addKeys(env), 'first', addTable(env, 'rows')), 'second', addTable(env, 'more-rows')),
  'a table that itself waits for another': (env) => {
    const keys = env.fromTable('reversed', iterableSource(KEYS.map((key) => ({ key, value: key }))))
    const joined = keys
      .toStream()
      .keyBy(({ key }) => key)
      .leftJoin('inner', addTable(env, 'rows'), ({ key }, row) => ({ key, value: row ?? -1 }))
    return lookUp(addKeys(env), 'join', joined.toTable('joined'))
  },
}

test.each(Object.keys(dataflows))('no record misses its row in a table from %s', async (name) => {
  const sink = new StateSink<number>()
  const job = defineJob('job', (env) => dataflows[name]!(env).sinkTo('out', sink))
  await startLiveRun(new CheckpointFixture(), job, { parallelism: 2 }).done
  expect(sort(sink.values)).toEqual(KEYS)
})

test('two tables whose changes look each other up do not wait for each other forever', async () => {
  const sink = new StateSink<number>()
  const job = defineJob('job', (env) => {
    const [a, b] = ['a', 'b'].map((id) => env.fromTable(id, iterableSource([{ key: 1, value: 1 }])))
    const getKeys = (table: Table<number, number>) => table.toStream().map(({ key }) => key)
    lookUp(getKeys(a!), 'a-in-b', b!)
      .union(lookUp(getKeys(b!), 'b-in-a', a!))
      .sinkTo('out', sink)
  })
  await startLiveRun(new CheckpointFixture(), job).done
  expect(sink.values).toHaveLength(2)
  expect(sink.values).toContain(1)
})

test('a load resumes after a crash and a rescale, and the stream still waits for it', async () => {
  const fixture = new CheckpointFixture()
  const sink = new StateSink<number>()
  let readCount = 0
  const createJob = (onRow: () => void) =>
    defineJob('job', (env) => lookUp(addKeys(env), 'join', addTable(env, 'rows', onRow)).sinkTo('out', sink))
  const run = startLiveRun(
    fixture,
    createJob(() => blockThread(1)),
  )
  await run.waitUntil(() => run.runner.checkpoints.length > 3)
  expect(run.runner.phase).toBe('loading tables')
  await run.crash()
  await startLiveRun(
    fixture,
    createJob(() => readCount++),
    { parallelism: 2 },
  ).done
  expect(sort(sink.values)).toEqual(KEYS)
  expect(readCount).toBeLessThan(ROW_COUNT)
})

/** Returns checkpoints that hold all `KEYS` as unfinished inputs of the `mapAsync` 'call'. */
async function storeInFlightKeys() {
  const fixture = new CheckpointFixture()
  let callCount = 0
  const job = defineJob('job', (env) =>
    addKeys(env)
      .mapAsync(() => (callCount++, new Promise<number>(() => {})), { id: 'call', concurrency: KEYS.length })
      .sinkTo('out', new StateSink()),
  )
  const run = startLiveRun(fixture, job)
  await run.waitUntil(() => callCount === KEYS.length)
  await run.waitForCheckpoints(2)
  await run.crash()
  return fixture
}

function lookUpStoredKeys(env: Environment, onRow?: () => void) {
  const keys = addKeys(env).mapAsync(async (key) => key, { id: 'call' })
  return lookUp(keys, 'join', addTable(env, 'rows', onRow))
}

test.each([1, 2])('stored records wait for a table that an upgrade adds, at parallelism %i', async (parallelism) => {
  const sink = new StateSink<number>()
  const job = defineJob('job', (env) => lookUpStoredKeys(env).sinkTo('out', sink))
  await startLiveRun(await storeInFlightKeys(), job, { parallelism }).done
  expect(sort(sink.values)).toEqual(KEYS)
})

test('records that a join has buffered survive a crash and a rescale, and are not late after it', async () => {
  const fixture = await storeInFlightKeys()
  const sink = new StateSink<number>()
  const createJob = (onRow?: () => void) =>
    defineJob('job', (env) =>
      lookUpStoredKeys(env, onRow)
        .keyBy((row) => (row === -1 ? 'missed' : 'found'))
        .window(tumbling(2))
        .aggregate('count', count())
        .map(({ key, value }) => (key === 'found' ? value : -value))
        .sinkTo('out', sink),
    )
  let readCount = 0
  const run = startLiveRun(
    fixture,
    createJob(() => (readCount++, blockThread(1))),
    { parallelism: 2 },
  )
  await run.waitUntil(() => readCount > 0)
  const checkpointCount = run.runner.checkpoints.length
  await run.waitUntil(() => run.runner.checkpoints.length > checkpointCount)
  await run.crash()
  await startLiveRun(fixture, createJob(), { parallelism: 3 }).done
  expect(sink.values).toEqual([KEYS.length])
})

test('a join holds the watermark back while it buffers records', async () => {
  const sink = new StateSink<number>()
  const job = defineJob('job', (env) => {
    const rows = env.fromTable(
      'rows',
      iterableSource(() => queryRows(0)),
      { timestamp: ({ key }) => key },
    )
    const keys = rows.toStream().map(({ key }) => ROW_COUNT - 1 - key)
    lookUp(keys, 'join', rows)
      .filter((row) => row !== -1)
      .keyBy(() => 'all')
      .window(tumbling(ROW_COUNT / 3))
      .aggregate('count', count())
      .map(({ value }) => value)
      .sinkTo('out', sink)
  })
  await startLiveRun(new CheckpointFixture(), job, { parallelism: 2 }).done
  expect(sink.values).toEqual([1000, 1000, 1000])
})

test('a job ends with its stream, although the source of a table that it looks rows up in stays open', async () => {
  const sink = new StateSink<number>()
  const job = defineJob('job', (env) => {
    const table = env.fromTable<{ key: number; value: number }, {}>('rows', {
      open(context) {
        const partition = context.addPartition('rows')
        const keys = [...KEYS]
        return {
          poll() {
            for (const key of keys.splice(0, 10)) partition.emit({ key, value: key }, key)
            return keys.length > 0 ? 'more' : 'waiting'
          },
        }
      },
    })
    lookUp(addKeys(env), 'join', table).sinkTo('out', sink)
  })
  await startLiveRun(new CheckpointFixture(), job, { parallelism: 2 }).done
  expect(sort(sink.values)).toEqual(KEYS)
})

test('the report of an earlier run releases no join, whatever the clock showed then', () => {
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource<string>([]))
      .keyBy((key) => key)
      .join('join', env.fromTable('table', iterableSource<{ key: string; value: 1 }>([])), () => 1)
      .print('out'),
  )
  const { nodes, tableLoading } = createExecutionPlan(buildGraph(job))
  const [source, rows, join] = ['table', 'table:rows', 'join'].map((id) => nodes.find((node) => node.id === id)!)
  const startRun = (now: number) => {
    const clock = jest.spyOn(Date, 'now').mockReturnValue(now)
    const loading = new TableLoading(tableLoading)
    clock.mockRestore()
    const [rowsTracker, joinTracker] = [rows, join].map((head) =>
      loading.createTracker(head!, ({ index }) => [{ edge: index, sender: 0, receiver: 0 }])!,
    )
    const receive = (progress: Progress) => {
      rowsTracker!.advance({ edge: rows!.inputs[0]!.index, sender: 0, receiver: 0 }, progress, false)
      const forwarded = { ...NOT_STARTED, loads: rowsTracker!.output }
      joinTracker!.advance({ edge: join!.inputs[1]!.index, sender: 0, receiver: 0 }, forwarded, false)
      return loading.loadedTables
    }
    return { receive, report: loading.addSourceReport(source!, NOT_STARTED, true) }
  }
  const [earlierRun, laterRun] = [startRun(2000), startRun(1000)]
  expect(laterRun.receive(earlierRun.report)).toEqual([])
  expect(laterRun.receive(laterRun.report)).toEqual(['table'])
})
