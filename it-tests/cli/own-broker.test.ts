import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import type { KafkaSecurity } from '../services/kafka/security.ts'
import { produce, startJob, waitForCommitted } from '../support/index.ts'
import { reading, setUpAlerts, type AlertsSetup } from './test-support/alerts.ts'
import { jobFile, getMessages, millrace, millraceJson, createTemporaryDirectory } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
let kafka: KafkaCluster
let security: KafkaSecurity
let setup: AlertsSetup

beforeAll(async () => {
  kafka = await startKafka({ security: true })
  security = kafka.security!
  setup = await setUpAlerts(kafka.brokers)
  await produce(setup.topics.rules, [{ key: '*', value: '30' }], { brokers: kafka.brokers })
})
afterAll(() => kafka.stop())

const getAdminFlags = (mechanism: string, password = security.users.admin.password) =>
  `--sasl-mechanism ${mechanism} --sasl-username admin --sasl-password ${password}`.split(' ')

function writeTokenFile() {
  writeFileSync(join(cwd, 'token'), `${security.oauthToken('admin')}\n`)
  return 'token'
}

test.each<[string, keyof KafkaSecurity['brokers'], () => string[]]>([
  ['TLS', 'ssl', () => ['--tls-ca', security.files.ca]],
  ['mutual TLS', 'mutualTls', () => Object.entries(security.files).flatMap(([name, file]) => [`--tls-${name}`, file])],
  ['PLAIN', 'sasl', () => getAdminFlags('PLAIN')],
  ['SCRAM', 'sasl', () => getAdminFlags('scram-sha-256')],
  ['OAUTHBEARER', 'sasl', () => ['--sasl-token-file', writeTokenFile()]],
])('a tool connects with %s from flags', async (_, listener, flags) => {
  const args = ['rules', 'list', setup.topics.rules, '--brokers', security.brokers[listener], ...flags()]
  expect(await millraceJson(args, { cwd })).toMatchObject([{ key: '*', value: 30 }])
})

test('a wrong password is refused, and not shown', async () => {
  const { exitCode, stderr } = await millrace([
    'rules',
    'list',
    '-b',
    security.brokers.sasl,
    ...getAdminFlags('plain', 'hunter2'),
  ])
  expect([exitCode, stderr]).toEqual([4, expect.stringContaining('ACCESS_DENIED')])
  expect(stderr).not.toContain('hunter2')
})

test('a job on two threads logs in from the environment, and stops on a signal while its broker is down', async () => {
  const env = {
    ...setup.env,
    MILLRACE_BROKERS: security.brokers.saslSsl,
    MILLRACE_TLS_CA: security.pem.ca,
    MILLRACE_SASL_MECHANISM: 'scram-sha-512',
    MILLRACE_SASL_USERNAME: 'admin',
    MILLRACE_SASL_PASSWORD: security.users.admin.password,
  }
  const job = startJob(jobFile('alerts'), { parallelism: 2, threads: 2, 'stop-timeout': '1s' }, { cwd, env })
  await produce(setup.topics.in, [reading('a', 40)], { brokers: kafka.brokers })
  await waitForCommitted(setup.topics.out, 1, { brokers: kafka.brokers })
  expect(await millraceJson(['savepoint'], { cwd, env })).toMatchObject({ job: setup.name })

  await kafka.kill(1)
  expect(await job.kill('SIGTERM')).toBe(0)
  expect(job.stderr).toContain('stops without it')
  expect(job.stderr).not.toContain(security.users.admin.password)
  expect(getMessages(job)).toEqual([])
})
