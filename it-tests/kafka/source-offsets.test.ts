import { afterEach, describe, expect, jest, test } from '@jest/globals'
import { kafkaSink, kafkaSource, type KafkaSourceOptions } from 'millrace/kafka'
import { text } from '../../core/formats/index.ts'
import {
  createTopic,
  deleteTopic,
  getKafkaBrokers,
  produce,
  createUniqueName,
  waitFor,
  withAdmin,
} from '../support/index.ts'
import {
  writeAndCommit,
  createErrorMatcher,
  openSource,
  range,
  sorted,
  stopConnectorsAfterEach,
  type SavedState,
} from './test-support/harness.ts'

stopConnectorsAfterEach()
afterEach(() => void jest.restoreAllMocks())

type Options = Partial<KafkaSourceOptions<string>>
const createSource = (topic: KafkaSourceOptions<string>['topic'], options: Options = {}) =>
  kafkaSource({ topic, format: text(), ...options })

async function createFilledTopic(...partitions: string[][]): Promise<string> {
  const topic = await createTopic({ partitions: partitions.length })
  for (const [partition, values] of partitions.entries()) {
    if (values.length > 0) await produce(topic, values, { partition })
  }
  return topic
}

async function checkpointAfterReading(count: number, topic: string | string[], options?: Options): Promise<SavedState> {
  const first = await openSource(createSource(topic, options))
  await first.read(count)
  const state = await first.checkpoint()
  await first.reader.close!()
  return state
}

const readInitialRecords = async (...args: Parameters<typeof openSource<string>>) =>
  (await (await openSource(...args)).readBacklog()).toSorted()

const withDefaultAdmin = <T>(use: Parameters<typeof withAdmin<T>>[1]) => withAdmin(getKafkaBrokers(), use)

const fetchGroupOffset = async (groupId: string, topic: string) =>
  (await withDefaultAdmin((it) => it.fetchOffsets({ groupId, topics: [topic] })))[0]!.partitions[0]!.offset

describe('starting and stopping', () => {
  test('a partition that was idle after a start at latest is read from there after a restart', async () => {
    const topic = await createFilledTopic(['old'], ['old'])
    const restored = await checkpointAfterReading(0, topic, { startingOffsets: 'latest' })
    expect(restored.offsets).toMatchObject([0, 1].map((partition) => ({ topic, partition, offset: 1 })))
    await produce(topic, ['new'], { partition: 1 })
    expect(await readInitialRecords(createSource(topic, { startingOffsets: 'latest' }), { restored })).toEqual(['new'])
  })

  test('starts and stops at times, at given offsets and at those of a group', async () => {
    const topic = await createTopic()
    const now = Date.now()
    await writeAndCommit(kafkaSink({ topic, format: text(), timestamp: (n) => now + Number(n) }), ['0', '1', '2', '3'])
    const group = createUniqueName('group')
    await checkpointAfterReading(3, topic, { groupId: group })
    await waitFor(async () => (await fetchGroupOffset(group, topic)) === '3')
    const at = (offset: number) => [{ topic, partition: 0, offset }]
    const read = async (options: Options) =>
      (await openSource(createSource(topic, { stoppingOffsets: 'latest', ...options }))).readToEnd()

    expect(await read({})).toEqual(['0', '1', '2', '3'])
    expect(await read({ startingOffsets: { timestamp: now + 2 } })).toEqual(['2', '3'])
    expect(await read({ startingOffsets: { timestamp: new Date(now + 9) } })).toEqual([])
    expect(await read({ startingOffsets: at(1), stoppingOffsets: at(3) })).toEqual(['1', '2'])
    expect(await read({ startingOffsets: { group } })).toEqual(['3'])
    for (const option of ['startingOffsets', 'stoppingOffsets']) {
      await expect(read({ [option]: { group: `${group}-typo` } })).rejects.toMatchObject(
        createErrorMatcher('NOT_FOUND', `'${group}-typo' in ${option}`),
      )
    }
    expect(await read({ stoppingOffsets: { timestamp: now + 1 } })).toEqual(['0'])
    await expect(read({ startingOffsets: [{ topic, partition: 7, offset: 0 }] })).rejects.toMatchObject(
      createErrorMatcher('INVALID_OPTION', 'partition 7'),
    )
  })

  test('a group with offsets for some partitions only is accepted by every subtask', async () => {
    const topic = await createFilledTopic(['a', 'b'], ['c'])
    const groupId = createUniqueName('group')
    await withDefaultAdmin((it) => it.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: '1' }] }))
    const fromGroup = createSource(topic, { startingOffsets: { group: groupId } })
    const backlogs = range(2).map((subtaskIndex) => readInitialRecords(fromGroup, { parallelism: 2, subtaskIndex }))
    expect(await Promise.all(backlogs)).toEqual([['b'], ['c']])
  })

  test('a bounded source keeps its end across a restart, and continues once it is unbounded', async () => {
    const topic = await createFilledTopic(['a', 'b'])
    const restored = await checkpointAfterReading(1, topic, { stoppingOffsets: 'latest' })
    await produce(topic, ['c'])
    const bounded = await openSource(createSource(topic, { stoppingOffsets: 'latest' }), { restored })
    expect(await bounded.readToEnd()).toEqual(['b'])
    expect(await readInitialRecords(createSource(topic), { restored: await bounded.checkpoint() })).toEqual(['c'])
  })

  test('a missing topic is named', async () => {
    const topic = createUniqueName('missing')
    await expect(openSource(createSource(topic))).rejects.toMatchObject(createErrorMatcher('NOT_FOUND', topic))
  })
})

describe('restoring', () => {
  test('a checkpoint before any fetch keeps every partition', async () => {
    const topic = await createFilledTopic(['a'], ['b'], ['c'])
    const idle = await openSource(createSource(topic), { restored: await checkpointAfterReading(0, topic) })
    expect(await readInitialRecords(createSource(topic), { restored: await idle.checkpoint() })).toEqual([
      'a',
      'b',
      'c',
    ])
  })

  test('partitions are spread evenly, follow their offsets on a rescale, and are saved once', async () => {
    const topic = await createFilledTopic(...range(6).map((n) => [`p${n}`]))
    const openAll = (parallelism: number, states?: SavedState[]) =>
      Promise.all(
        range(parallelism).map((subtaskIndex) => {
          const restored = states && {
            offsets: states.flatMap(({ offsets }) => offsets!).filter((_, at) => at % parallelism === subtaskIndex),
            partitions: states.flatMap(({ partitions }) => partitions!),
          }
          return openSource(createSource(topic), { parallelism, subtaskIndex, restored })
        }),
      )
    const three = await openAll(3)
    expect(three.map(({ partitions }) => partitions.size)).toEqual([2, 2, 2])
    await Promise.all(three.map((each) => each.read(1)))
    const two = await openAll(2, await Promise.all(three.map((each) => each.checkpoint())))
    await Promise.all(two.map((each) => each.readBacklog()))

    expect(sorted([...three, ...two].flatMap(({ values }) => values))).toEqual(range(6).map((n) => `p${n}`))
    const states = await Promise.all(two.map((each) => each.checkpoint()))
    expect(states.flatMap(({ partitions }) => partitions)).toHaveLength(6)
  })

  test('a topic that the job no longer names is no longer read', async () => {
    const [a, b] = [await createFilledTopic(['a1']), await createFilledTopic(['b1'])]
    const restored = await checkpointAfterReading(2, [a, b])
    await Promise.all([produce(a, ['a2']), produce(b, ['b2'])])
    const second = await openSource(createSource(b), { restored })
    expect(await second.readBacklog()).toEqual(['b2'])
    expect((await second.checkpoint()).offsets).toMatchObject([{ topic: b, partition: 0, offset: 2 }])
  })

  test('checkpointed offsets reach the group, the last of them at close', async () => {
    const topic = await createFilledTopic(['a', 'b'])
    const { context, ...opened } = await openSource(createSource(topic))
    const committed = () => fetchGroupOffset(context.jobName, topic)
    await opened.read(1)
    await opened.checkpoint()
    await waitFor(async () => (await committed()) === '1')
    await opened.read(2)
    await opened.checkpoint()
    opened.crash()
    await opened.reader.close!()
    expect(await committed()).toBe('2')
  })
})

describe('discovery', () => {
  test('a new partition is read from its start, whether the job was running or not', async () => {
    const topic = await createFilledTopic([], [])
    const options = { startingOffsets: 'latest', discoveryInterval: 300 } as const
    const running = await openSource(createSource(topic, options))
    const restored = await running.checkpoint()
    await withDefaultAdmin((it) => it.createPartitions({ topicPartitions: [{ topic, count: 3 }] }))
    const values = ['1', '2', '3', '4', '5']
    await waitFor(() => produce(topic, values, { partition: 2 }).then(() => true))
    expect(await running.read(5)).toEqual(values)
    expect(await readInitialRecords(createSource(topic, options), { restored })).toEqual(values)
  })

  test('a pattern finds new topics', async () => {
    const prefix = createUniqueName('family')
    const opened = await openSource(createSource(new RegExp(`^${prefix}-`, 'g'), { discoveryInterval: 100 }))
    for (const name of ['a', 'b']) await produce(await createTopic({ name: `${prefix}-${name}` }), [name])
    expect(sorted(await opened.read(2))).toEqual(['a', 'b'])
  })
})

describe('lost input', () => {
  test('a gap before the start of the log is named, and skipped only on request', async () => {
    const topic = await createFilledTopic(range(100).map(String))
    const restored = await checkpointAfterReading(50, topic)
    await withDefaultAdmin(async (it) => {
      await it.fetchTopicOffsets(topic)
      await it.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '75' }] })
    })

    await expect(readInitialRecords(createSource(topic), { restored })).rejects.toMatchObject(
      createErrorMatcher('INPUT_LOST', /Offsets 50 to 74 of topic .* partition 0.*onDataLoss/),
    )
    const skipping = await openSource(createSource(topic, { onDataLoss: 'skip' }), { restored })
    expect(await skipping.readBacklog()).toEqual(range(25, 75).map(String))
    expect(skipping.warnings).toEqual([expect.stringContaining('Offsets 50 to 74')])
    expect(await readInitialRecords(createSource(topic))).toHaveLength(25)
  })

  test('a topic that stays deleted stops the job, unless it skips lost data or reads a pattern', async () => {
    const [deletedTopic, kept] = [await createFilledTopic(['a']), await createFilledTopic([])]
    const skip = { onDataLoss: 'skip', discoveryInterval: 100 } as const
    const failing = await openSource(createSource([deletedTopic, kept]))
    const tolerant = [
      await openSource(createSource([deletedTopic, kept], skip)),
      await openSource(createSource(new RegExp(`${deletedTopic}|${kept}`))),
    ]
    await Promise.all([failing, ...tolerant].map((each) => each.read(1)))
    const restored = await failing.checkpoint()
    await deleteTopic(deletedTopic)
    await expect(openSource(createSource([deletedTopic, kept]), { restored })).rejects.toMatchObject(
      createErrorMatcher('NOT_FOUND', deletedTopic),
    )
    const restarted = await openSource(createSource([deletedTopic, kept], skip), { restored })
    // A topic counts as deleted after ten seconds.
    const now = performance.now.bind(performance)
    jest.spyOn(performance, 'now').mockImplementation(() => now() * 100)

    const deleted = `'${deletedTopic}' was deleted while the job was at offset 1`
    await expect(failing.read(2)).rejects.toMatchObject(createErrorMatcher('INPUT_LOST', deleted))
    await produce(kept, ['b'])
    for (const each of [...tolerant, restarted]) {
      await each.readUntil(() => each.warnings.join().includes(deleted) && each.values.includes('b'))
      expect((await each.checkpoint()).offsets).toMatchObject([{ topic: kept, partition: 0, offset: 1 }])
    }
    await produce(await createTopic({ name: deletedTopic }), ['c'])
    expect(await restarted.read(2)).toEqual(['b', 'c'])
  })

  test('a topic that was recreated is not mistaken for the old one', async () => {
    const topic = await createFilledTopic(['a', 'b'])
    const running = await openSource(createSource(topic))
    const skipping = await openSource(createSource(topic, { onDataLoss: 'skip', discoveryInterval: 100 }))
    await Promise.all([running.read(2), skipping.read(2)])
    const restored = await running.checkpoint()
    await deleteTopic(topic)
    await produce(await createTopic({ name: topic }), ['x', 'y', 'z'])

    const lost = createErrorMatcher('INPUT_LOST', 'deleted and created again')
    await expect(running.read(3)).rejects.toMatchObject(lost)
    await expect(openSource(createSource(topic), { restored })).rejects.toMatchObject(lost)
    expect(await skipping.read(5)).toEqual(['a', 'b', 'x', 'y', 'z'])
    expect(await readInitialRecords(createSource(topic, { onDataLoss: 'skip' }), { restored })).toEqual(['x', 'y', 'z'])
  })

  test('a checkpoint may hold a topic twice, if only one subtask has noticed that it was recreated', async () => {
    const topic = await createFilledTopic(['a', 'b'])
    const skip = { onDataLoss: 'skip' } as const
    const staleState = await checkpointAfterReading(2, topic)
    await deleteTopic(topic)
    await produce(await createTopic({ name: topic }), ['x', 'y', 'z'])
    const restarted = await openSource(createSource(topic, skip), { restored: staleState })
    await restarted.read(1)
    const currentState = await restarted.checkpoint()

    for (const states of [
      [staleState, currentState],
      [currentState, staleState],
    ]) {
      const partitions = states.flatMap((state) => state.partitions!)
      expect(
        await readInitialRecords(createSource(topic, skip), { restored: { ...currentState, partitions } }),
      ).toEqual(['y', 'z'])
      expect(await readInitialRecords(createSource(topic, skip), { restored: { ...staleState, partitions } })).toEqual(
        [],
      )
    }
  })
})
