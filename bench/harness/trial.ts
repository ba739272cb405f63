import { setTimeout as sleep } from 'node:timers/promises'
import { ServerProcess } from '../../it-tests/services/server-process.ts'
import type { JobSpec, Settings } from '../jobs/settings.ts'
import { listAlertRules } from './alert-rules.ts'
import { createUniqueName, type Bench, type Input } from './bench.ts'
import { PARTITION_COUNT, THRESHOLD } from './dataset.ts'
import type { Commit, CheckResult } from './driver.ts'
import { sum } from './statistics.ts'
import type { Usage } from './steady-state.ts'
import { isMillrace, SYSTEMS, type SystemName } from './systems.ts'
import { UsageMeter } from './usage.ts'

export interface TrialPlan {
  system: SystemName
  spec: JobSpec
  input: Input
  rules?: number
  /** How long the job may commit nothing. Default: 90 s. */
  commitTimeoutMs?: number
  /** The directory of another Millrace build, to run in place of this one. */
  checkout?: string
  /** Runs it on the first core only. The cores of a virtual machine can differ in speed. */
  isPinned?: boolean
}

const POLL_INTERVAL_MS = 25
/** How long the output offsets must be unchanged before the output is checked for completeness. */
const OUTPUT_SETTLE_MS = 300
const COMMIT_TIMEOUT_MS = 90_000

/** One system running one job, with topics, state and a directory of its own. It may be started several times. */
export class Trial {
  readonly settings: Settings
  /** Every change of the output's last stable offsets. */
  readonly commits: Commit[] = []
  readonly process = new ServerProcess('bench')
  /** The further members of a cluster. */
  private readonly otherMembers: ServerProcess[] = []
  private command: string[] = []
  private meter: UsageMeter | undefined

  private constructor(
    private readonly bench: Bench,
    private readonly plan: TrialPlan,
  ) {
    const name = createUniqueName()
    const { env } = bench.services
    this.settings = {
      ...plan.spec,
      name,
      brokers: env.KAFKA_BROKERS,
      redis: env.REDIS_URL,
      registry: env.SCHEMA_REGISTRY_URL,
      input: plan.input.topic,
      output: `${name}-output`,
      rules: `${name}-rules`,
      directory: this.process.directory,
      state: SYSTEMS[plan.system].state,
      format: plan.input.dataset.format,
      compression: plan.input.dataset.compression,
      parallelism: bench.options.peerParallelism[0]!,
      threshold: THRESHOLD,
    }
  }

  /** Creates a trial, passes it to `use`, and then deletes its topics, state and directory. */
  static async run<T>(bench: Bench, plan: TrialPlan, use: (trial: Trial) => Promise<T>): Promise<T> {
    const trial = new Trial(bench, plan)
    const { output, rules } = trial.settings
    try {
      await bench.driver.request('create', { topic: output, partitions: PARTITION_COUNT })
      await bench.driver.request('create', { topic: rules, partitions: 1 })
      if (plan.spec.job === 'rules')
        await bench.driver.request('produce', { topic: rules, records: listAlertRules(plan.spec) })
      else await bench.driver.request('rules', { topic: rules, count: plan.rules ?? 1, threshold: THRESHOLD })
      return await use(trial)
    } finally {
      await trial.remove()
    }
  }

  /** Since the last start, like `peakRssBytes`. */
  get usage(): Usage[] {
    return this.meter!.usage
  }

  get peakRssBytes(): number {
    return this.meter!.peakRssBytes
  }

  get startedAt(): number {
    return this.usage[0]!.at
  }

  /** Includes the CPU time of Redis, if that is the state backend. */
  get cpuSeconds(): number {
    return this.usage.at(-1)!.cpu
  }

  async start({ parallelism, flags = [] }: { parallelism?: number; flags?: string[] } = {}): Promise<void> {
    const { system } = this.plan
    parallelism ??= isMillrace(system) ? this.bench.options.parallelism : undefined
    const settings = { ...this.settings, ...(parallelism && { parallelism }) }
    const runFlags = parallelism ? [...flags, '--parallelism', String(parallelism)] : flags
    const command = await SYSTEMS[system].command(settings, runFlags, this.plan.checkout)
    this.meter = await UsageMeter.start(this.bench.redis, settings.state)
    const pinning = this.plan.isPinned ? ['taskset', '--cpu-list', '0'] : []
    this.command = [...pinning, 'env', `BENCH_SETTINGS=${JSON.stringify(settings)}`, ...command]
    await this.process.start(this.command, async () => true)
  }

  /** Starts the same command once more. Its CPU time counts for as long as it runs. */
  async addMember(): Promise<ServerProcess> {
    const member = new ServerProcess('bench')
    this.otherMembers.push(member)
    await member.start(this.command, async () => true)
    return member
  }

  /** Samples resource usage and output offsets until `condition` returns true. */
  async waitUntil(condition: () => boolean | Promise<boolean>): Promise<void> {
    const startedAt = Date.now()
    const { commitTimeoutMs = COMMIT_TIMEOUT_MS } = this.plan
    for (await this.sample(); !(await condition()); await this.sample()) {
      if (Date.now() - Math.max(startedAt, this.commits.at(-1)?.at ?? 0) > commitTimeoutMs) {
        throw this.createError(`committed nothing for ${commitTimeoutMs} ms`)
      }
      await sleep(POLL_INTERVAL_MS)
    }
  }

  /** Waits for the next commit, and returns the time at which it became readable. */
  async waitForCommit(): Promise<number> {
    const commitCount = this.commits.length
    await this.waitUntil(() => this.commits.length > commitCount)
    return this.commits[commitCount]!.at
  }

  /** Has the driver compute the expected output for the first `records` input records. Returns its record count. */
  computeExpectedOutput(records = this.plan.input.dataset.records): Promise<number> {
    return this.bench.driver.request('expect', {
      ...this.plan.spec,
      dataset: { ...this.plan.input.dataset, records },
      threshold: THRESHOLD,
    })
  }

  /** Reads the committed output. Throws if any of it is wrong or repeated. */
  checkOutput(): Promise<CheckResult> {
    return this.bench.driver.request('check', { topic: this.settings.output, commits: this.commits })
  }

  /**
   * As `checkOutput`, for a job that was killed. An open transaction of one subtask hides what another has committed after
   * its first record, which would look like skipped output, so the open ones are aborted first.
   */
  async checkOutputAfterKill(): Promise<CheckResult> {
    const request = { topic: this.settings.output, partitions: PARTITION_COUNT }
    this.commits.at(-1)!.offsets = await this.bench.driver.request('abort', request)
    return this.checkOutput()
  }

  /**
   * Waits until all expected output is committed, and returns the check result. Returns undefined if `shouldStop`
   * returns true first.
   */
  async drain(shouldStop = (): boolean => false): Promise<CheckResult | undefined> {
    const expectedCount = await this.computeExpectedOutput()
    if (expectedCount === 0) throw new Error('The input is too short to give any output. Raise --scale.')
    let result: CheckResult | undefined
    let lastChecked: Commit | undefined
    await this.waitUntil(async () => {
      const last = this.commits.at(-1)
      // Transaction markers occupy offsets too, so offsets alone do not prove that the output is complete.
      if (
        last &&
        last !== lastChecked &&
        sum(last.offsets) >= expectedCount &&
        Date.now() - last.at > OUTPUT_SETTLE_MS
      ) {
        lastChecked = last
        result = await this.checkOutput()
      }
      return result?.missing === 0 || shouldStop()
    })
    return result?.missing === 0 ? result : undefined
  }

  createError(description: string): Error {
    return new Error(`${this.plan.system} ${description}\n${this.process.log.slice(-4000)}`)
  }

  private async sample(): Promise<void> {
    const offsets = await this.bench.driver.request('offsets', {
      topic: this.settings.output,
      partitions: PARTITION_COUNT,
    })
    const at = Date.now()
    if (sum(offsets) > sum(this.commits.at(-1)?.offsets ?? [])) this.commits.push({ at, offsets })
    const { pid } = this.process
    if (pid === undefined) throw this.createError('exited')
    const otherPids = this.otherMembers.flatMap((member) => member.pid ?? [])
    await this.meter!.sample(pid, this.commits.length > 0, otherPids)
  }

  private async remove(): Promise<void> {
    for (const process of [this.process, ...this.otherMembers]) await process.stop()
    await this.bench.deleteJobData(this.settings)
  }
}
