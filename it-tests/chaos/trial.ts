import { appendFileSync } from 'node:fs'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { startRedisSentinel } from '../services/index.ts'
import { createUniqueName } from '../support/index.ts'
import type { Broker } from './broker.ts'
import { copyBuild, type Defect } from './builds.ts'
import { check, type Violation } from './checker.ts'
import { Database } from './database.ts'
import { SeededRandom } from './seeded-random.ts'
import { chooseFault, chooseLayout, FAULTS, type FaultName, type Mode, type FaultContext } from './faults.ts'
import { JobProcessGroup } from './job-process-group.ts'
import { RedisPair } from './redis-pair.ts'
import { checkTables } from './table-checker.ts'
import { RULES_AT_START, Traffic } from './traffic.ts'

const BACKENDS = ['redis', 'heap', 'redis', 'rocksdb'] as const
/** A job that commits nothing for this many milliseconds after a fault is stuck. */
const PROGRESS_TIMEOUT_MS = 180_000
/** Restarts in quick succession can keep event time from advancing, so the run waits for it at this interval. */
const FAULTS_PER_WINDOW_CHECK = 8

export interface TrialOptions {
  seed: number
  mode: Mode
  /** How many faults the seed chooses, or which to inject. */
  faults: number | readonly FaultName[]
  /** Milliseconds, for a barrier, a transaction, a request and a member's session. */
  timeout: number
  defect?: Defect | undefined
  /** Leaves out the job's windows, join and `mapAsync`, which take most of its CPU time. */
  isStateOnly?: boolean
  /** Where the job keeps its checkpoints. Default: `directory`. */
  checkpoints?: 'kafka' | 'directory'
  /** Whether the job also writes to PostgreSQL. */
  postgres?: boolean
  /** Aborting it ends the faults early. The output is checked all the same. */
  signal?: AbortSignal
  /** Called as each fault starts. */
  onFault?: (name: FaultName) => void
}

export interface TrialResult {
  backend: string
  injected: FaultName[]
  /** How many of them struck a cluster. */
  inCluster: number
  events: number
  /** The number of rows in the PostgreSQL table of inserts, and of commit replies that were lost. */
  postgres: { rows: number; lostCommitReplies: number } | undefined
  /** How often a process stopped by itself and was started again, by error code. */
  stops: Record<string, number>
  violations: Violation[]
  /** Why the job did not get to the end of its input. */
  failure?: string
  /** The directory with logs, checkpoints and topics, which is kept if anything went wrong. */
  evidence?: string
}

/** Runs a job under one seed's faults, and checks its output. */
export async function runTrial(broker: Broker, options: TrialOptions): Promise<TrialResult> {
  const { seed, mode, defect, timeout, isStateOnly = false, checkpoints = 'directory' } = options
  const name = createUniqueName(`chaos-${seed}`)
  const directory = await mkdtemp(join(tmpdir(), `millrace-${name}-`))
  const build = await copyBuild(join(directory, 'build'), defect)
  const backend = BACKENDS[seed % BACKENDS.length]!
  const redis = backend === 'redis' ? new RedisPair(await startRedisSentinel()) : undefined
  const database = options.postgres ? await Database.start() : undefined
  const random = new SeededRandom(`faults ${seed}`)
  const setup = {
    name,
    build,
    directory,
    timeout,
    isStateOnly,
    checkpoints,
    databaseUrl: database?.url,
    brokers: broker.kafka.brokers,
    state: redis?.servers.url ?? backend,
  }
  const processGroup = new JobProcessGroup(setup, chooseLayout(mode, random))
  const traffic = new Traffic(name, broker.kafka.directBrokers, seed)
  const trial = new Trial(
    { name, mode, random, processGroup, broker, redis, database, traffic },
    join(directory, 'faults.log'),
  )

  const failure = await trial.run(options).catch((error: Error) => error.message)
  await traffic.stop()
  await Promise.all([processGroup.stopAll('SIGKILL'), redis?.servers.stop()])
  const history = await broker.whileUp(() => traffic.history())
  const tables = await database?.readTables()
  await database?.stop()
  const violations = [...check(history, RULES_AT_START), ...(tables ? checkTables(history.totals, tables) : [])]
  const postgres = tables && { rows: tables.inserted.length, lostCommitReplies: database!.droppedCommitCount }
  const { injected, inCluster } = trial
  const result = {
    backend,
    injected,
    inCluster,
    events: history.events.length,
    postgres,
    stops: processGroup.stops,
    violations,
  }
  if (defect || (!failure && violations.length === 0)) {
    await rm(directory, { recursive: true })
    return result
  }
  await processGroup.saveLogs()
  await writeFile(join(directory, 'topics.json'), JSON.stringify({ ...history, tables }))
  return { ...result, evidence: directory, ...(failure && { failure }) }
}

class Trial {
  readonly injected: FaultName[] = []
  inCluster = 0
  private readonly context: FaultContext

  constructor(
    context: Omit<FaultContext, 'expectProgress'>,
    /** The file that lists the faults. */
    private readonly journal: string,
  ) {
    this.context = { ...context, expectProgress: () => this.expectProgress() }
  }

  async run({ faults, signal, onFault, isStateOnly = false }: TrialOptions): Promise<undefined> {
    const { context } = this
    const { traffic } = context
    await context.broker.whileUp(() => traffic.start(isStateOnly))
    await this.expectProgress()
    const count = typeof faults === 'number' ? faults : faults.length
    for (let at = 0; at < count && !signal?.aborted; at++) {
      const fault = typeof faults === 'number' ? chooseFault(context) : faults[at]!
      onFault?.(fault)
      await this.inject(fault)
      // Otherwise the next fault strikes during the recovery from this one.
      if (!context.random.oneIn(4)) await this.expectProgress()
      if (!isStateOnly && (at + 1) % FAULTS_PER_WINDOW_CHECK === 0) await this.expectWindowResult()
    }
    await traffic.endInput()
    await this.until('all output', () => traffic.seen.totals >= traffic.seen.events && this.isComplete())
    await this.until('all rows', () => this.hasAllRows())
    await within(context.processGroup.stopAll('SIGTERM'), 'the last stop')
  }

  private async inject(name: FaultName): Promise<void> {
    const { random, processGroup } = this.context
    processGroup.supervise()
    await sleep(random.between(0, 1200))
    processGroup.supervise()
    const pids = processGroup.running.map(({ pid }) => pid)
    appendFileSync(
      this.journal,
      `${JSON.stringify({ time: Date.now(), name, ...processGroup.layout, pids })}
`,
    )
    this.injected.push(name)
    if (processGroup.layout.isCluster) this.inCluster++
    await within(FAULTS[name].inject(this.context), name)
  }

  /** Waits for the job to catch up with what has been sent by now. */
  private async expectProgress(): Promise<void> {
    const { traffic } = this.context
    const sentBefore = traffic.seen.events
    await this.until('output', () => traffic.seen.totals > sentBefore)
  }

  private async expectWindowResult(): Promise<void> {
    const { seen } = this.context.traffic
    const countBefore = seen.rollups
    await this.until('a window result', () => seen.rollups > countBefore)
  }

  /** After a late record, the missing results will never come. */
  private async isComplete(): Promise<boolean> {
    const { broker, traffic } = this.context
    const history = await broker.whileUp(() => traffic.history())
    if (history.late.length > 0 || check(history, RULES_AT_START).every(({ kind }) => kind !== 'loss')) return true
    // Reading every topic is too expensive to repeat at once.
    return sleep(1000, false)
  }

  private async hasAllRows(): Promise<boolean> {
    const { broker, traffic, database } = this.context
    if (!database) return true
    const { totals } = await broker.whileUp(() => traffic.history())
    return checkTables(totals, await database.readTables()).every(({ kind }) => kind !== 'loss') || sleep(1000, false)
  }

  private async until(what: string, condition: () => boolean | Promise<boolean>): Promise<void> {
    for (const deadline = Date.now() + PROGRESS_TIMEOUT_MS; !(await condition()); await sleep(100)) {
      this.context.processGroup.supervise()
      if (Date.now() > deadline) throw stuck(what)
    }
  }
}

async function within(work: Promise<unknown>, what: string): Promise<void> {
  let timer: NodeJS.Timeout | undefined
  const timeout = new Promise((_, reject) => (timer = setTimeout(() => reject(stuck(what)), 2 * PROGRESS_TIMEOUT_MS)))
  await Promise.race([work, timeout]).finally(() => clearTimeout(timer))
}

function stuck(what: string): Error {
  return new Error(`The job is stuck: waited in vain for ${what}`)
}
