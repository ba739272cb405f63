import { appendFileSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { startJob, type CliProcess } from '../support/index.ts'
import type { Build } from './builds.ts'

const TIMING = { 'checkpoint-interval': 1000, 'checkpoint-min-pause': 800 }
/** The broker looks for transactions that have timed out twice a second. */
const TIMEOUT_MARGIN_MS = TIMING['checkpoint-interval'] + 800

/** The stops that the faults justify: a successor, an outage at start-up, and too many timeouts in a row. */
const EXPECTED_FAILURE = /\[(FENCED|UNREACHABLE|TRANSACTION_ABORTED|CHECKPOINT_TIMEOUT)\]\n$/

export interface DeploymentLayout {
  isCluster: boolean
  parallelism: number
  threads: number
  /** How many processes are kept running. */
  size: number
}

export interface JobProcessGroupSetup {
  name: string
  build: Build
  brokers: string
  /** For checkpoints, RocksDB and logs. */
  directory: string
  /** `heap`, `rocksdb` or a Redis URL. */
  state: string
  /** Milliseconds, for a barrier, a transaction and a member's session. */
  timeout: number
  isStateOnly: boolean
  /** With `kafka`, each process starts in an empty working directory, which also holds its RocksDB. */
  checkpoints: 'kafka' | 'directory'
  /** The URL of the PostgreSQL database that the job writes to, if any. */
  databaseUrl: string | undefined
}

/** The processes of one job, kept up as a service manager would. */
export class JobProcessGroup {
  /** How often a process stopped by itself, by error code. */
  readonly stops: Record<string, number> = {}
  private readonly all: CliProcess[] = []
  /** Each stands for a machine, with a clock and a RocksDB directory that a later process takes over. */
  private readonly machines: (CliProcess | undefined)[] = []

  constructor(
    private readonly setup: JobProcessGroupSetup,
    public layout: DeploymentLayout,
  ) {}

  get running(): CliProcess[] {
    return this.all.filter(({ exitCode }) => exitCode === undefined)
  }

  /** After this many milliseconds a frozen process has lost both its transaction and its group membership. */
  get expiryDelayMs(): number {
    return this.setup.timeout + TIMEOUT_MARGIN_MS
  }

  /** Replaces processes that have ended. Throws if one did so with an unexpected error. */
  supervise(): void {
    for (const [machine, process] of this.machines.entries()) {
      if (process?.exitCode === undefined) continue
      this.machines[machine] = undefined
      if (process.exitCode !== null && process.exitCode !== 0) this.recordFailure(process)
    }
    while (this.running.length < this.layout.size) this.add()
  }

  add(): CliProcess {
    const { name, build, brokers, directory, state, timeout, isStateOnly, checkpoints, databaseUrl = '' } = this.setup
    const { isCluster, parallelism, threads } = this.layout
    const machine = [...this.machines, undefined].indexOf(undefined)
    const workingDirectory = join(directory, `machine-${machine}`)
    if (checkpoints === 'kafka') rmSync(workingDirectory, { recursive: true, force: true })
    mkdirSync(workingDirectory, { recursive: true })
    const flags = {
      brokers,
      parallelism,
      checkpoints: checkpoints === 'kafka' ? checkpoints : join(directory, 'checkpoints'),
      state: state === 'rocksdb' ? `rocksdb:${join(workingDirectory, 'rocksdb')}` : state,
      threads,
      ...TIMING,
      'checkpoint-timeout': timeout,
      ...(isCluster && { cluster: true as const, 'session-timeout': timeout }),
    }
    const clockFile = this.getClockFile(machine)
    // An empty file means an offset of 0.
    appendFileSync(clockFile, '')
    const process = startJob(build.job, flags, {
      command: build.command,
      cwd: workingDirectory,
      env: {
        JOB_NAME: name,
        TIMEOUT: String(timeout),
        STATE_ONLY: String(isStateOnly),
        CLOCK_OFFSET_FILE: clockFile,
        DATABASE_URL: databaseUrl,
      },
    })
    this.all.push(process)
    return (this.machines[machine] = process)
  }

  /** Runs `work` while the wall clock of the machine that runs `process` is off by `offsetMs`. */
  async withClockOffset(process: CliProcess, offsetMs: number, work: () => Promise<void>): Promise<void> {
    const clockFile = this.getClockFile(this.machines.indexOf(process))
    const setOffset = (value: number): void => {
      writeFileSync(`${clockFile}.tmp`, String(value))
      renameSync(`${clockFile}.tmp`, clockFile)
    }
    setOffset(offsetMs)
    await work()
    setOffset(0)
  }

  async stopAll(signal: NodeJS.Signals): Promise<void> {
    await Promise.all(this.running.map((process) => process.kill(signal)))
  }

  async saveLogs(): Promise<void> {
    const logs = this.all.map(({ pid, exitCode, stderr }) => `== process ${pid}, exit code ${exitCode}\n${stderr}`)
    await writeFile(join(this.setup.directory, 'processes.log'), logs.join(''))
  }

  private getClockFile(machine: number): string {
    return join(this.setup.directory, `clock-offset-${machine}`)
  }

  private recordFailure({ pid, stderr }: CliProcess): void {
    const code = EXPECTED_FAILURE.exec(stderr)?.[1]
    if (!code) throw new Error(`Process ${pid} stopped with an unexpected error:\n${stderr.slice(-2000)}`)
    this.stops[code] = (this.stops[code] ?? 0) + 1
  }
}
