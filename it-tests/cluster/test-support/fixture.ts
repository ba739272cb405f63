import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, expect } from '@jest/globals'
import {
  CliProcess,
  createTopic,
  getKafkaBrokers,
  killJobs,
  produce,
  startJob,
  createUniqueName,
  waitFor,
  waitForCommitted,
} from '../../support/index.ts'
import type { Counted } from '../jobs/counts.ts'

export const SENSORS = 40
const rootDirectory = mkdtempSync(join(tmpdir(), 'millrace-cluster-'))
afterEach(killJobs)
afterAll(() => rmSync(rootDirectory, { recursive: true }))

type Flags = Record<string, string | number | true>

/** One job's topics and checkpoints, and the readings sent to it so far. */
export class ClusterFixture {
  readonly name = createUniqueName('cluster')
  readonly checkpoints = this.path('checkpoints')
  /** Readings per sensor. */
  sent = 0

  private constructor(private readonly job: string) {}

  static async create(job = 'counts') {
    const fixture = new ClusterFixture(job)
    const topics = Object.entries({ in: 3, rules: 2, out: 1, dead: 1 })
    await Promise.all(topics.map(([suffix, partitions]) => createTopic({ name: fixture.topic(suffix), partitions })))
    return fixture
  }

  topic(suffix: string) {
    return `${this.name}-${suffix}`
  }

  path(suffix: string) {
    return join(rootDirectory, `${this.name}-${suffix}`)
  }

  single(flags: Flags = {}, env: Record<string, string> = {}) {
    const common = { brokers: getKafkaBrokers(), checkpoints: this.checkpoints, threads: 1, 'session-timeout': '3s' }
    return startJob(
      `it-tests/cluster/jobs/${this.job}.ts`,
      { ...common, ...flags },
      { env: { JOB: this.name, ...env } },
    )
  }

  member(flags: Flags = {}, env: Record<string, string> = {}) {
    return this.single({ cluster: true, parallelism: 4, ...flags }, env)
  }

  async tool(...args: string[]) {
    const tool = new CliProcess([...args, '--checkpoints', this.checkpoints, '--brokers', getKafkaBrokers()])
    await expectExit(tool, 0)
    return tool.stdout
  }

  /** `getPartition` takes a sensor's index. By default, the hash of its id selects the partition. */
  async send(perSensor: number, suffix = 'in', getPartition?: (sensor: number) => number) {
    const first = this.sent + 1
    this.sent += perSensor
    const readings = Array.from({ length: perSensor * SENSORS }, (_, index) => ({
      id: `s${index % SENSORS}`,
      seq: first + Math.floor(index / SENSORS),
    }))
    for (const [partition, group] of Map.groupBy(readings, (_, index) => getPartition?.(index % SENSORS))) {
      const records = group.map((reading) => ({ key: reading.id, value: JSON.stringify(reading) }))
      await produce(this.topic(suffix), records, { partition })
    }
  }

  /** Sends readings continuously while `action` runs, so that some are always in flight. */
  async whileSending<T>(action: () => Promise<T>) {
    let isDone = false
    const sending = (async () => {
      while (!isDone) await this.send(2)
    })()
    try {
      return await action()
    } finally {
      isDone = true
      await sending
    }
  }

  /** Waits for the output of all that was sent, and checks that each reading came once, in order, with its count. */
  async expectEachOnce() {
    const records = await waitForCommitted(this.topic('out'), this.sent * SENSORS)
    const output = records.map(({ value }) => JSON.parse(value!) as Counted)
    const seen = new Map<string, number>()
    const mismatches = output.filter(({ id, seq, count }) => {
      seen.set(id, (seen.get(id) ?? 0) + 1)
      return seq !== seen.get(id) || count !== seq
    })
    expect(mismatches.slice(0, 5)).toEqual([])
    expect(output).toHaveLength(this.sent * SENSORS)
    return output
  }
}

function parseLog(member: CliProcess) {
  return member.stderr
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line) as { msg: string; subtask?: number; subtasks?: number[] })
}

function getAssignment(member: CliProcess) {
  return parseLog(member).findLast(({ subtasks }) => subtasks)?.subtasks ?? []
}

/** The subtasks that it has started, in order. */
export function listStartedSubtasks(member: CliProcess) {
  return parseLog(member).flatMap(({ msg, subtask }) => (msg.startsWith('Resumed') ? [subtask] : []))
}

/** Waits until each member has started `count` subtasks that it still holds. */
export async function waitForAssignment(members: CliProcess[], count: number) {
  const hasAssignment = (member: CliProcess) => {
    const assignment = getAssignment(member)
    if (assignment.length === count && assignment.every((subtask) => listStartedSubtasks(member).includes(subtask)))
      return true
    throw new Error(member.stderr)
  }
  await waitFor(() => members.every(hasAssignment), { what: `shares of ${count}` })
}

export async function expectExit(process: CliProcess, code: number, message = '') {
  const exitCode = await process.exited
  expect(`exit ${exitCode}: ${process.stderr}`).toMatch(`exit ${code}:`)
  expect(process.stderr).toContain(message)
}

export async function stopAll(...processes: CliProcess[]) {
  for (const process of processes) process.signal('SIGTERM')
  for (const process of processes) await expectExit(process, 0)
}
