import { expect, test } from '@jest/globals'
import { kafkaRecordSource, kafkaSource } from 'millrace/kafka'
import { json } from '../../core/formats/index.ts'
import { reading, setUpAlerts } from '../cli/test-support/alerts.ts'
import { jobFile, millrace, millraceJson, createTemporaryDirectory } from '../cli/test-support/cli.ts'
import { createTopic, produce, startJob, waitForCommitted } from '../support/index.ts'
import type { KcatInput } from '../support/kcat.ts'
import { createErrorMatcher, openSource, range, stopConnectorsAfterEach } from './test-support/harness.ts'

stopConnectorsAfterEach()

const cwd = createTemporaryDirectory()
const createBadRecord = (key: string | null) => ({ key, value: '{bad' })

async function openRules(records: KcatInput[], feedsBroadcast = true) {
  const topic = await createTopic()
  await produce(topic, records, { compression: 'lz4' })
  return { topic, ...(await openSource(kafkaRecordSource({ topic, format: json() }), { feedsBroadcast })) }
}

test('bad records that a later value or tombstone supersedes are skipped', async () => {
  const keys = range(500).map(String)
  const source = await openRules([
    createBadRecord('deleted'),
    { key: 'good', value: '1' },
    createBadRecord('deleted'),
    ...keys.map(createBadRecord),
    ...keys.map((key) => ({ key, value: '2' })),
    { key: 'deleted', value: null },
  ])
  const records = (await source.readBacklog()).map(({ key, value }) => [key, value])
  expect(records).toEqual([['good', 1], ...keys.map((key) => [key, 2]), ['deleted', null]])
  expect(source.warnings).toEqual([expect.stringContaining('a later record has its key')])

  await produce(source.topic, [createBadRecord('good'), { key: 'good', value: '3' }])
  expect((await source.read(records.length + 1)).at(-1)).toMatchObject({ key: 'good', value: 3 })
})

test('a tombstone supersedes for a source that emits values only', async () => {
  const topic = await createTopic()
  await produce(topic, [createBadRecord('a'), { key: 'a', value: null }, { key: 'b', value: '1' }])
  const source = await openSource(kafkaSource({ topic, format: json() }), { feedsBroadcast: true })
  expect(await source.readBacklog()).toEqual([1])
})

test.each<[string, KcatInput[], number, boolean]>([
  ['is current', [{ key: 'a', value: '1' }, createBadRecord('a'), { key: 'b', value: '1' }], 1, true],
  ['supersedes another', [createBadRecord('a'), createBadRecord('a')], 1, true],
  ['has no key', [createBadRecord(null), { key: null, value: '1' }], 0, true],
  ['feeds no broadcast', [createBadRecord('a'), { key: 'a', value: '1' }], 0, false],
])('a bad record that %s stops the job', async (_, records, offset, feedsBroadcast) => {
  const source = await openRules(records, feedsBroadcast)
  await expect(source.readBacklog()).rejects.toMatchObject(createErrorMatcher('BAD_RECORD', `offset ${offset}:`))
})

test("a job starts again after 'rules delete' of the rule that stopped it", async () => {
  const { topics, env } = await setUpAlerts()
  const options = { cwd, env }
  await produce(topics.rules, [{ key: '*', value: '30' }, createBadRecord('a')])
  await produce(topics.in, [reading('a', 40)])
  const stopped = await millrace(['run', jobFile('alerts')], options)
  expect(stopped.stderr).toContain("delete its key with 'millrace rules'")

  expect((await millrace(['rules', 'delete', jobFile('alerts'), 'a'], options)).exitCode).toBe(0)
  expect(await millraceJson(['rules', 'list', jobFile('alerts')], options)).toMatchObject([{ key: '*', value: 30 }])
  startJob(jobFile('alerts'), [], options)
  expect(await waitForCommitted(topics.out, 1)).toHaveLength(1)
})
