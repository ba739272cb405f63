import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { Redis } from 'ioredis'
import { createTemporaryDirectory } from '../cli/test-support/cli.ts'
import { queryPostgres, startServices, type Services } from '../services/index.ts'
import {
  CliProcess,
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  getRedisUrl,
  produce,
  waitFor,
} from '../support/index.ts'
import { startWebhook } from './test-support/webhook.ts'

const cwd = createTemporaryDirectory()
const redis = new Redis(getRedisUrl())
let services: Services<'POSTGRES_URL' | 'ALERTMANAGER_URL'>
beforeAll(async () => void (services = await startServices({ only: ['POSTGRES_URL', 'ALERTMANAGER_URL'] })))
afterAll(async () => {
  redis.disconnect()
  await services?.stop()
})

test('millrace alerts writes to every sink from a cluster, in order across a kill, an outage and a rescale', async () => {
  const { POSTGRES_URL, ALERTMANAGER_URL } = services.env
  const name = createUniqueName('alerts').replace('-', '_')
  const [input, rules] = await Promise.all([createTopic({ partitions: 3 }), createTopic()])
  const documentedTable = /CREATE TABLE alerts \((.*?)\);/s.exec(readFileSync('docs/sinks.md', 'utf8'))![1]
  await queryPostgres(POSTGRES_URL, `CREATE TABLE ${name} (seq serial, ${documentedTable})`)
  const webhook = await startWebhook(() => 503)
  const outputs = [
    `${POSTGRES_URL}?table=${name}`,
    `${getRedisUrl()}?prefix=${name}:`,
    `${webhook.url}/hook?token=hunter2`,
    `${ALERTMANAGER_URL.replace('http', 'alertmanager')}?resendInterval=200ms`,
  ]
  const startMember = (parallelism: number) =>
    new CliProcess(
      [
        ...`alerts --job ${name} --input ${input} --rules ${rules} --timestamp ts --brokers ${getKafkaBrokers()}`.split(
          ' ',
        ),
        ...`--cluster --parallelism ${parallelism} --threads 1 --session-timeout 6s`.split(' '),
        ...outputs.flatMap((output) => ['--output', output]),
      ],
      { cwd },
    )
  const ids = ['a', 'b', 'c', 'd', 'e', 'f']
  const sendReadings = (vc: number) =>
    produce(
      input,
      ids.map((id) => ({ key: id, value: JSON.stringify({ id, ts: Date.now(), vc }) })),
    )
  const countFiring = async () =>
    ((await (await fetch(`${ALERTMANAGER_URL}/api/v2/alerts?filter=alertname="${name}"`)).json()) as any[]).length

  const rule = { groupBy: ['id'], value: 'vc', threshold: { operator: '>', value: 30 } }
  await produce(rules, [{ key: name, value: JSON.stringify(rule) }])
  await sendReadings(31)
  const first = startMember(2)
  await waitFor(async () => (await countFiring()) === ids.length && webhook.requests.length > 0)
  await first.kill()
  await sendReadings(1)
  webhook.handle = () => 200
  const second = startMember(3)
  const readRows = () => queryPostgres<any>(POSTGRES_URL, `SELECT "group", status FROM ${name} ORDER BY seq`)
  await waitFor(async () => (await readRows()).length >= 12 && webhook.listAccepted().length >= 12)
  await waitFor(async () => (await countFiring()) === 0)
  expect(await second.kill('SIGTERM')).toBe(0)

  for (const alerts of [await readRows(), webhook.listAccepted()]) {
    const statuses = ids.map((id) => alerts.filter(({ group }) => group.id === id).map(({ status }) => status))
    expect(statuses).toEqual(ids.map(() => ['firing', 'resolved']))
  }
  const latest = await redis.mget(ids.map((id) => `${name}:${name}:{"id":"${id}"}`))
  expect(latest.map((text) => JSON.parse(text!).status)).toEqual(ids.map(() => 'resolved'))
  expect(first.stderr + second.stderr).not.toMatch(/hunter2|:millrace@/)
})
