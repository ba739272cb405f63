// `millrace alerts`, `alerts list`, `rules set` and `rules backtest`. SENSOR_READINGS may name a file of `{ id, ts, vc }`
// lines to use in place of the generated ones.
import { writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { expect, test } from '@jest/globals'
import {
  CliProcess,
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  getRedisUrl,
  getSchemaRegistryUrl,
  produce,
  readCommitted,
  waitFor,
  waitForCommitted,
  withAdmin,
} from '../support/index.ts'
import { loadSensorReadings } from '../support/sensor-readings.ts'
import { createTemporaryDirectory, getMessages, millrace, millraceJson, waitForLog } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
const HIGH_WATER = { groupBy: ['id'], value: 'vc', threshold: { operator: '>', value: 30, resolveValue: 25 } }

function writeFile(name: string, content: string) {
  writeFileSync(join(cwd, name), content)
  return join(cwd, name)
}

/** Only the input topic exists. The job's name is that of its output topic. */
async function setUpJob(partitions = 1) {
  const name = createUniqueName('alerts')
  const [input, rules] = [await createTopic({ name: `${name}-in`, partitions }), `${name}-rules`]
  const env = { MILLRACE_BROKERS: getKafkaBrokers(), MILLRACE_CHECKPOINTS: join(cwd, name), MILLRACE_TOPIC: rules }
  const options = { cwd, env }
  const start = (...flags: string[]) =>
    new CliProcess(
      ['alerts', '--input', input, '--rules', rules, '--output', name, '--timestamp', 'ts', ...flags],
      options,
    )
  const readAlerts = async () => (await readCommitted(name)).map(({ value }) => JSON.parse(value!))
  return { name, input, rules, options, start, readAlerts }
}

const toRecords = (readings: { id: string; ts: number; vc: number }[]) =>
  readings.map((reading) => ({ key: reading.id, value: JSON.stringify(reading) }))
const groupAlerts = (alerts: any[]) => Object.groupBy(alerts, ({ ruleId, group }) => `${ruleId} ${group.id}`)

test.concurrent('through Kafka and Redis, with kills and rescales, the alerts equal those of a backtest', async () => {
  const job = await setUpJob(4)
  const readings = loadSensorReadings()
  // A live run never reaches the end of its input, so one later record in each partition advances its event time.
  const endTime = Math.max(...readings.map(({ ts }) => ts))
  const marker = { id: 'end', ts: endTime + 3_600_000 + 1, vc: 0 }
  const where = "id != 'end'"
  const rulesPath = writeFile(
    `${job.name}.json`,
    JSON.stringify({
      high: { where, groupBy: ['id'], value: 'vc', threshold: { operator: '>', value: 80, resolveValue: 70 } },
      'high-machine': {
        match: { id: 'machine_temperature' },
        overrides: 'high',
        groupBy: ['id'],
        value: 'vc',
        threshold: { operator: '>', value: 100 },
      },
      'high-mean': {
        where,
        groupBy: ['id'],
        value: 'vc',
        aggregate: 'avg',
        window: '30m',
        threshold: { operator: '>', value: 75 },
        for: '10m',
      },
      silent: { where, groupBy: ['id'], absentFor: '20m' },
      drop: { groupBy: ['id'], sequence: [{ where: 'vc > 80' }, { where: 'vc < 65' }], within: '30m' },
    }),
  )
  expect((await millrace(['rules', 'set', '--file', rulesPath], job.options)).exitCode).toBe(0)
  const readingsPath = writeFile(
    `${job.name}.jsonl`,
    readings.map((reading) => `${JSON.stringify(reading)}\n`).join(''),
  )
  const timeFlags = ['--timestamp', 'ts', '--max-out-of-orderness', '1h']
  const { alerts: expected, summary } = await millraceJson(
    ['rules', 'backtest', rulesPath, '--input', readingsPath, ...timeFlags],
    job.options,
  )
  expect(summary).toMatchObject({ records: readings.length, lateRecords: 0, badRecords: 0 })
  expect(summary.rules.filter(({ fired }) => fired > 0)).toHaveLength(5)

  // The readings are replayed much faster than they happened, so a partition must not count as idle between two parts.
  const start = (parallelism: number) =>
    job.start(...timeFlags, '--idle-timeout', '1h', '--state', getRedisUrl(), '-p', String(parallelism))
  const unsent = toRecords(readings)
  const partSize = Math.ceil(unsent.length / 7)
  for (const parallelism of [2, 1, 3]) {
    const process = start(parallelism)
    await produce(job.input, unsent.splice(0, partSize))
    await waitForLog(process, /Started|Resumed/)
    const committedCount = (await job.readAlerts()).length
    await produce(job.input, unsent.splice(0, partSize))
    await waitFor(async () => (await job.readAlerts()).length > committedCount)
    await process.kill()
  }
  await produce(job.input, unsent)
  const topicBacktest = millraceJson(
    ['rules', 'backtest', '--rules', job.rules, '--input', job.input, ...timeFlags, '--to', String(endTime + 1)],
    job.options,
  )
  for (const partition of [0, 1, 2, 3]) await produce(job.input, toRecords([marker]), { partition })
  const process = start(2)
  await waitForCommitted(job.name, expected.length)
  expect(await process.kill('SIGTERM')).toBe(0)
  expect(groupAlerts(await job.readAlerts())).toEqual(groupAlerts(expected))
  expect(groupAlerts((await topicBacktest).alerts)).toEqual(groupAlerts(expected))

  const [fromCheckpoint, fromTopic] = await Promise.all(
    [[], ['--output', job.name]].map((flags) => millraceJson(['alerts', 'list', ...flags], job.options)),
  )
  const describeOpen = (alerts: any[]) =>
    alerts.map(({ ruleId, group, time }) => `${ruleId} ${group.id} ${time}`).sort()
  expect(describeOpen(fromCheckpoint)).toEqual(describeOpen(fromTopic))
  expect(fromCheckpoint).toHaveLength(summary.rules.reduce((count, { open }) => count + open, 0))
})

test.concurrent('a running job takes rule changes, shows them, and works with the other commands', async () => {
  const job = await setUpJob()
  const { options } = job
  const process = job.start('--ui', '0')
  const url = await waitForLog(process, /The dashboard is at ([^"]+)/)
  await waitForLog(process, /Started with empty state/)
  const setRule = (id: string, rule: unknown) => millrace(['rules', 'set', id, JSON.stringify(rule)], options)
  const waitForStatistics = (pattern: RegExp) =>
    waitFor(async () => pattern.test(await (await fetch(`${url}/api/statistics`)).text()))

  expect((await setRule('silent', { groupBy: ['id'], absentFor: '1h' })).stderr).toContain('--advance-when-idle')
  await waitForLog(process, /"warn".*silent.*--advance-when-idle/)
  await setRule('high-water', HIGH_WATER)
  await produce(job.rules, [{ key: 'broken', value: '{"groupBy":' }])
  await waitForStatistics(/"broken".*not valid JSON/)
  const refusals = await Promise.all([
    setRule('high-water', { ...HIGH_WATER, window: '5 minuts' }),
    setRule('limit', 30),
  ])
  expect(refusals.map(({ exitCode }) => exitCode)).toEqual([2, 2])
  expect(refusals[0].stderr).toMatch(/'high-water' is invalid: window must be/)

  await produce(job.input, ['{bad', '{"id":"ws2","vc":99}', ...toRecords([{ id: 'ws1', ts: 1.7e12, vc: 40 }])])
  const [{ key, value }] = await waitForCommitted(job.name, 1)
  expect(key).toBe('{"ruleId":"high-water","group":{"id":"ws1"}}')
  expect(JSON.parse(value!)).toMatchObject({ status: 'firing', time: 1.7e12, value: 40 })
  expect(await (await fetch(`${url}/metrics`)).text()).toMatch(
    /^millrace_rule_open_alerts\{step="alerts",rule="high-water".* 1$/m,
  )

  const [open, deadLetters, late, offsets, savepoint, state] = await Promise.all(
    [
      ['alerts', 'list'],
      ['dead-letters', 'list', job.name],
      ['dead-letters', 'list', job.name, '--late'],
      ['offsets', 'list', job.name],
      ['savepoint', job.name],
      ['state', 'list', job.name, 'alerts'],
    ].map((args) => millraceJson(args, { cwd, env: { ...options.env, MILLRACE_TOPIC: '' } })),
  )
  expect(open).toMatchObject([{ ruleId: 'high-water', group: { id: 'ws1' }, value: 40 }])
  expect(deadLetters).toMatchObject([{ value: '{bad' }, { reason: expect.stringContaining("it has no field 'ts'") }])
  expect(late).toEqual([])
  expect(JSON.stringify(offsets)).toContain(job.input)
  expect(savepoint).toMatchObject({ job: job.name })
  expect(state).toHaveLength(1)

  await millrace(['rules', 'delete', 'high-water'], options)
  await waitForCommitted(job.name, 2)
  expect((await job.readAlerts())[1]).toMatchObject({ status: 'resolved', reason: 'rule-deleted' })
  expect(await process.kill('SIGTERM')).toBe(0)
})

test.concurrent.each(['avro', 'protobuf', 'json-schema'])(
  'alerts written as %s can be the input of a backtest',
  async (format) => {
    const job = await setUpJob()
    const options = { cwd, env: { ...job.options.env, SCHEMA_REGISTRY_URL: getSchemaRegistryUrl() } }
    const input = [
      '--input',
      resolve('examples/alert-rules/readings.jsonl'),
      '--rules',
      resolve('examples/alert-rules/rules.json'),
      '--timestamp',
      'ts',
    ]
    const { exitCode, stderr } = await millrace(
      ['alerts', ...input, '--output', job.name, '--output-format', format],
      options,
    )
    expect({ exitCode, stderr }).toMatchObject({ exitCode: 0 })
    const rule = {
      match: { ruleId: 'high-water' },
      groupBy: ['group.id'],
      value: 'value',
      threshold: { operator: '>', value: 30 },
    }
    const { alerts } = await millraceJson(
      ['rules', 'backtest', JSON.stringify(rule), '--input', job.name, '--format', format, '--timestamp', 'time'],
      options,
    )
    expect(alerts).toMatchObject([
      { group: { 'group.id': 'ws1' }, value: 40, time: Date.parse('2026-03-01T08:02Z') },
      { value: 20 },
    ])
  },
)

test.concurrent('a backtest of a range skips bad records, and leaves no topic or group behind', async () => {
  const job = await setUpJob()
  const readings = [10, 40, 10, 50, 10, 60].map((vc, minute) => ({ id: 'ws1', ts: 1.7e9 + minute * 60, vc }))
  await produce(job.input, ['{bad', ...toRecords(readings)])
  const rulePath = writeFile(
    'high-water.json',
    `\uFEFF${JSON.stringify(HIGH_WATER, null, 2).replaceAll('\n', '\r\n')}\r\n`,
  )
  const range = ['--from', '2023-11-14T22:15:20Z', '--to', String((1.7e9 + 300) * 1000)]
  const { alerts, summary } = await millraceJson(
    ['rules', 'backtest', rulePath, '--input', job.input, '--timestamp', 'ts', '--timestamp-unit', 's', ...range],
    job.options,
  )
  expect(alerts.map(({ ruleId, status, value }) => `${ruleId} ${status} ${value}`)).toEqual([
    'high-water firing 50',
    'high-water resolved 10',
  ])
  expect(summary).toMatchObject({
    records: 3,
    recordsOutOfRange: 3,
    badRecords: 1,
    rules: [{ matches: 3, errors: 0, open: 0 }],
  })
  expect(summary.badRecordExamples[0]).toContain(`${job.input}-0, offset 0: not valid JSON`)
  const [topics, { groups }] = await withAdmin(getKafkaBrokers(), (admin) =>
    Promise.all([admin.listTopics(), admin.listGroups()]),
  )
  expect([...topics, ...groups.map(({ groupId }) => groupId)].filter((name) => name.includes('backtest'))).toEqual([])
})

test.concurrent('a backtest takes the version of a rule that is in force, and not an invalid newer one', async () => {
  const job = await setUpJob()
  await createTopic({ name: job.rules, partitions: 1 })
  const valid = JSON.stringify(HIGH_WATER)
  const records = [
    ['high', valid],
    ['high', '{"groupBy":'],
    ['deleted', valid],
    ['deleted', 'null'],
  ]
  await produce(
    job.rules,
    records.map(([key, value]) => ({ key, value })),
  )
  const input = ['--input', resolve('examples/alert-rules/readings.jsonl'), '--timestamp', 'ts']
  const { summary } = await millraceJson(['rules', 'backtest', '--rules', job.rules, ...input], job.options)
  expect(summary.rules).toMatchObject([{ ruleId: 'high', fired: 1 }])
})

test.concurrent('a record that is nested too deeply or dated in the future does not affect the others', async () => {
  const nest = (depth: number) => `${'['.repeat(depth)}${']'.repeat(depth)}`
  const lines = [
    [1.7e12, 1],
    [1.7e12, 2000],
    [1.7e15, 1],
    [1.7e12 - 5000, 899],
  ].map(([ts, depth]) => `{"id":"ws1","ts":${ts},"vc":40,"payload":${nest(depth!)}}\n`)
  const input = ['--input', writeFile('unusual.jsonl', lines.join('')), '--timestamp', 'ts']
  const { summary } = await millraceJson(['rules', 'backtest', JSON.stringify(HIGH_WATER), ...input], { cwd })
  expect(summary).toMatchObject({ badRecords: 1, futureRecords: 1, to: 1.7e12, rules: [{ matches: 2 }] })
  expect(summary).toMatchObject({ lateRecords: 0, maxOutOfOrdernessMs: 5000, exceedsOutOfOrderness: true })
  expect(summary.badRecordExamples[0]).toContain('line 2: it is nested more than 900 levels deep')
})

test.concurrent('an edited rules file takes effect at the next start', async () => {
  const job = await setUpJob()
  await produce(job.input, toRecords([{ id: 'ws1', ts: 1.7e12, vc: 40 }]))
  for (const [index, rules] of [{ first: HIGH_WATER }, { second: HIGH_WATER }].entries()) {
    const process = job.start('--rules', writeFile(`${job.name}.json`, JSON.stringify(rules)))
    await waitForLog(process, /Started|Resumed/)
    await waitForCommitted(job.name, index + 1)
    await process.kill('SIGTERM')
  }
  expect(await job.readAlerts()).toMatchObject([
    { ruleId: 'first', status: 'firing' },
    { ruleId: 'first', reason: 'rule-deleted' },
  ])
})

test.concurrent('wrong flags are refused by name', async () => {
  const linesPath = writeFile('lines.csv', 'id,ts,vc\nws1,1,40\n')
  const latePath = writeFile('late.jsonl', '{"ts":1700000009000}\n{"ts":1700000000000}\n')
  const silentPath = writeFile('silent.json', '{"absentFor":"1h"}')
  const rule = JSON.stringify(HIGH_WATER)
  const cases: [string[], RegExp][] = [
    [['alerts'], /--input must be given/],
    [['alerts', '--input', 'alerts'], /'alerts' is given twice/],
    [['alerts', '--input', 'a', '--output', 'ftp://user:secret@localhost'], /--output must be one of: (?!.*secret)/],
    [['alerts', '--input', 'a', '--advance-when-idle', 'soon'], /--advance-when-idle must be/],
    [['rules', 'backtest', rule, '--input', 'a', '--from', 'yesterday'], /--from must be a time/],
    [['rules', 'backtest', rule, '--input', linesPath, '--timestamp', 'ts'], /No record could be read.*line 1/],
    [
      ['rules', 'set', 'a', '{"groupBy":["id"],"value":"vc","threshold":{"operator":"=","value":1}}'],
      /threshold\.operator must be/,
    ],
    [['rules', 'set', 'a', '{"value":"vc","treshold":{"operator":">","value":1}}'], /treshold is not a known field/],
    [
      ['alerts', '--input', latePath, '--rules', silentPath, '--timestamp', 'ts'],
      /line 2.*raise --max-out-of-orderness/,
    ],
    [['rules', 'set', 'a', 'missing.json'], /Cannot read missing\.json/],
  ]
  for (const [args, message] of cases) {
    const command = await millrace(args, { cwd })
    expect(getMessages(command).at(-1)).toMatch(message)
    expect(command.exitCode).toBeGreaterThan(0)
  }
})
