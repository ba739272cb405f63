import { mkdtempSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, expect } from '@jest/globals'
import { CliProcess, createTopic, getKafkaBrokers, killJobs, produce, readCommitted } from '../../support/index.ts'
import { startJob, createUniqueName, waitFor } from '../../support/index.ts'
import type { ProcessOptions } from '../../support/job-process.ts'

/** The points of a checkpoint at which a process can be suspended, in order. */
export const BREAKPOINTS = [
  'at the barrier',
  'before its files are stored',
  'after its files are stored',
  'before the commit is sent',
  'after the commit is sent',
  'halfway through updating the store',
  'before old files are deleted',
] as const

type Breakpoint = (typeof BREAKPOINTS)[number]

/** The process suspends in the checkpoint that contains this sensor's alert. */
const TRIGGER_SENSOR = 'trigger'

interface Alert {
  id: string
  ts: number
  vc: number
  threshold: number
  breaches: number
}

const resolveSibling = (name: string): string => fileURLToPath(new URL(name, import.meta.url))
const SENSORS = Array.from({ length: 24 }, (_, index) => `sensor-${index}`)
const PROBE = 'probe'

const root = mkdtempSync(join(tmpdir(), 'millrace-exactly-once-'))
afterAll(async () => {
  await killJobs()
  await rm(root, { recursive: true, force: true })
})

type RunFlags = Record<string, string | number | true>

/** The alert job with topics and checkpoints of its own, and a model of the alerts that its input must give. */
export class Deployment {
  readonly name = createUniqueName('job')
  readonly directory = join(root, this.name)
  readonly checkpoints = join(this.directory, 'checkpoints')
  readonly topics = {
    readings: `${this.name}-readings`,
    rules: `${this.name}-rules`,
    alerts: `${this.name}-alerts`,
    dead: `${this.name}-dead`,
  }
  /** The threshold that is expected to apply to subsequent readings. */
  threshold = 0
  /** The process that was started last. */
  process!: CliProcess
  private readonly expected: Record<string, Alert[]> = {}
  private clock = 0

  private constructor(public state: string) {}

  static async create(state = 'heap'): Promise<Deployment> {
    const job = new Deployment(state)
    const getPartitionCount = (name: string): number => (name === job.topics.readings ? 4 : 1)
    await Promise.all(
      Object.values(job.topics).map((name) => createTopic({ name, partitions: getPartitionCount(name) })),
    )
    return job
  }

  start(flags: RunFlags = {}, options: ProcessOptions = {}): CliProcess {
    const env = { JOB_NAME: this.name, ...options.env }
    return (this.process = startJob(
      resolveSibling('alerts-job.mjs'),
      { ...this.getDefaultFlags(), ...flags },
      { ...options, env },
    ))
  }

  /** Starts a process that `triggerBreakpoint` suspends at `breakpoint`. `options` are those of `run`. */
  startWithBreakpoint(breakpoint: Breakpoint, options: object = {}): CliProcess {
    const args = [
      resolveSibling('breakpoint-job.mjs'),
      JSON.stringify({ ...this.getDefaultFlags(), parallelism: 2, ...options }),
    ]
    const command = [process.execPath, resolveSibling('run-with-breakpoint.mjs')]
    return (this.process = new CliProcess(args, {
      command,
      env: { JOB_NAME: this.name, BREAKPOINT: breakpoint, TRIGGER_SENSOR },
    }))
  }

  async triggerBreakpoint(sensors = SENSORS, partition?: number): Promise<void> {
    await this.send(1000, [...sensors, TRIGGER_SENSOR], partition)
    await this.waitForLog('Suspended')
  }

  async setThreshold(threshold: number): Promise<void> {
    await produce(this.topics.rules, [{ key: '*', value: String(threshold) }])
    this.threshold = threshold
  }

  /** Sends a reading of each sensor, to the partition given or else to that of its key. */
  async send(vc = 1000, sensors = SENSORS, partition?: number): Promise<void> {
    const records = sensors.map((id) => ({ key: id, value: this.expectReading(id, vc) }))
    await produce(this.topics.readings, records, partition === undefined ? {} : { partition })
  }

  /** Adds a reading to the model, and returns it for the caller to send. */
  expectReading(id: string, vc: number): string {
    const reading = { id, ts: ++this.clock, vc }
    if (vc > this.threshold) {
      const alerts = (this.expected[id] ??= [])
      alerts.push({ ...reading, threshold: this.threshold, breaches: alerts.length + 1 })
    }
    return JSON.stringify(reading)
  }

  /** Waits for as many committed alerts as are due, and compares them with the model. */
  async expectAlerts(): Promise<void> {
    const expectedCount = Object.values(this.expected).flat().length
    await this.waitWhileRunning(
      `${expectedCount} alerts`,
      async () => (await this.readAlerts()).length >= expectedCount,
    )
    await this.compareAlerts()
  }

  /** Shows that the job works, and that it still has the count of each sensor. */
  async expectProgress(): Promise<void> {
    await this.send()
    await this.expectAlerts()
  }

  /** Ends with a clean stop, after which no duplicate alert can be in flight. */
  async finish(): Promise<void> {
    await this.expectProgress()
    expect({ code: await this.process.kill('SIGTERM'), log: this.process.stderr }).toMatchObject({ code: 0 })
    await this.compareAlerts()
  }

  /** A reader gets past a record only when every transaction that began before it has ended. */
  async waitForOpenTransactionToEnd(): Promise<void> {
    await produce(this.topics.alerts, [{ key: PROBE, value: PROBE }])
    await waitFor(async () => (await readCommitted(this.topics.alerts)).some(({ key }) => key === PROBE))
  }

  waitForLog(text: string | RegExp): Promise<void> {
    return this.waitWhileRunning(`the log to hold ${String(text)}`, () => this.process.stderr.match(text) !== null)
  }

  /** Expects the process to stop with one line that is no log entry, and returns it. */
  async waitForFailure(process = this.process): Promise<string> {
    expect(await process.exited).toBeGreaterThan(0)
    const lines = process.stderr.split('\n').filter((line) => line !== '' && !line.startsWith('{'))
    expect(lines).toHaveLength(1)
    return lines[0]!
  }

  async readAlerts(): Promise<Alert[]> {
    const records = await readCommitted(this.topics.alerts)
    return records.filter(({ key }) => key !== PROBE).map(({ value }) => JSON.parse(value!))
  }

  private async compareAlerts(): Promise<void> {
    const bySensor: Record<string, Alert[]> = {}
    for (const alert of await this.readAlerts()) (bySensor[alert.id] ??= []).push(alert)
    expect(bySensor).toEqual(this.expected)
  }

  private async waitWhileRunning(what: string, condition: () => boolean | Promise<boolean>): Promise<void> {
    await waitFor(async () => this.process.exitCode !== undefined || (await condition()), { what }).catch(() => {})
    if (!(await condition())) throw new Error(`Timed out waiting for ${what}. The job's log:\n${this.process.stderr}`)
  }

  private getDefaultFlags(): RunFlags {
    return { brokers: getKafkaBrokers(), checkpoints: this.checkpoints, state: this.state }
  }
}
