// Starts Kafka and Redis, runs `millrace alerts` on them, and changes a rule and kills the job on the way.
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startServices } from '../../it-tests/services/index.ts'
import { CliProcess, createTopic, killJobs, produce, waitForCommitted } from '../../it-tests/support/index.ts'

console.error('Starting Kafka and Redis…')
const services = await startServices({ only: ['KAFKA_BROKERS', 'REDIS_URL'], reuse: {} })
const checkpoints = await mkdtemp(join(tmpdir(), 'millrace-demo-'))
const { KAFKA_BROKERS: brokers, REDIS_URL: state } = services.env
const env = { MILLRACE_BROKERS: brokers!, MILLRACE_STATE: state!, MILLRACE_CHECKPOINTS: checkpoints }
let shownCount = 0

function startCommand(...args: string[]): CliProcess {
  console.log(`\n$ millrace ${args.map((arg) => (arg.startsWith('{') ? `'${arg}'` : arg)).join(' ')}`)
  return new CliProcess(args, { env })
}

async function runCommand(...args: string[]): Promise<void> {
  const command = startCommand(...args)
  if ((await command.exited) !== 0) throw new Error(command.stderr)
  process.stdout.write(command.stdout + command.stderr)
}

function startAlertJob(parallelism: number): CliProcess {
  return startCommand(
    ...`alerts --input readings --rules rules --output alerts --timestamp ts -p ${parallelism}`.split(' '),
  )
}

function setThreshold(value: number): Promise<void> {
  const rule = { groupBy: ['id'], value: 'vc', threshold: { operator: '>', value, resolveValue: value - 5 } }
  return runCommand('rules', 'set', 'high-water', JSON.stringify(rule))
}

async function sendLevels(id: string, ...levels: number[]): Promise<void> {
  console.log(`readings  ${id}: ${levels.join(', ')}`)
  const records = levels.map((vc) => ({ key: id, value: JSON.stringify({ id, ts: Date.now(), vc }) }))
  await produce('readings', records, { brokers })
}

async function showAlerts(count: number): Promise<void> {
  const alerts = await waitForCommitted('alerts', shownCount + count, { brokers })
  for (const { value } of alerts.slice(shownCount)) console.log(`alert     ${value}`)
  shownCount = alerts.length
}

try {
  await createTopic({ brokers, name: 'readings', partitions: 4 })
  await setThreshold(30)
  const job = startAlertJob(2)
  await sendLevels('ws1', 10, 40, 50)
  await showAlerts(1)
  await sendLevels('ws2', 80)
  await showAlerts(1)

  // The new threshold resolves the alert of ws1, with no further reading.
  await setThreshold(60)
  await showAlerts(1)

  console.log('\ncrash     SIGKILL')
  await job.kill('SIGKILL')
  await sendLevels('ws2', 90, 20)
  const successor = startAlertJob(3)
  await showAlerts(1)
  await sendLevels('ws1', 70)
  await showAlerts(1)
  await runCommand('alerts', 'list')
  await successor.kill('SIGTERM')
  await runCommand('rules', 'backtest', 'high-water', '--input', 'readings', '--timestamp', 'ts')
} finally {
  await killJobs()
  await services.stop()
  await rm(checkpoints, { recursive: true })
}
