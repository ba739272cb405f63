import { setTimeout as sleep } from 'node:timers/promises'
import { getSystemErrorCode } from '../../core/util/files.ts'
import { ServerProcess } from '../../it-tests/services/server-process.ts'
import { createUniqueName, type Bench } from '../harness/bench.ts'
import { PARTITION_COUNT } from '../harness/dataset.ts'
import {
  computeCompilerShare,
  computeRates,
  findSteadySpan,
  mergeCommits,
  type Progress,
  type Usage,
} from '../harness/steady-state.ts'
import { SYSTEMS } from '../harness/systems.ts'
import { describeSpan, logRun, type Throughput } from '../harness/throughput.ts'
import { UsageMeter } from '../harness/usage.ts'
import type { Settings } from '../jobs/settings.ts'
import { KEY_FIELDS, type NexmarkSystem, type QueryName } from './queries.ts'

export interface RunPlan {
  query: QueryName
  system: NexmarkSystem
  parallelism: number
}

export interface EventTopic {
  topic: string
  eventCount: number
}

/** What was sampled while a process ran. `progress` counts the events before the offsets that it has checkpointed. */
interface Samples {
  usage: Usage[]
  progress: Progress[]
  peakRssBytes: number
}

const POLL_INTERVAL_MS = 50
const RUN_TIMEOUT_MS = 30 * 60_000
/** The share of a run that is measured, at its end. The rest is warm-up. */
const MEASURED_SHARE = 0.4

/** Runs a query over all of `input` in a new process. Throws unless its committed output is exactly the answer. */
export async function runToEnd(bench: Bench, plan: RunPlan, input: EventTopic): Promise<Throughput> {
  const { query, system, parallelism } = plan
  const process = new ServerProcess('bench')
  const settings = createSettings(bench, plan, input.topic, process.directory)
  const output = { topic: settings.output, partitions: PARTITION_COUNT }
  try {
    await bench.driver.request('create', output)
    const command = await SYSTEMS[system].command(settings, ['--parallelism', String(parallelism)])
    await process.start(['env', `BENCH_SETTINGS=${JSON.stringify(settings)}`, ...command], async () => true)
    const samples = await sampleUntilExit(bench, process, settings)
    const check = { ...output, query, eventCount: input.eventCount, isUpdating: KEY_FIELDS[query].length > 0 }
    const rowCount = await bench.driver.request('checkNexmark', check)
    return computeThroughput(plan, samples, input.eventCount, `${rowCount} rows correct, none missing`)
  } catch (cause) {
    throw new Error(`${system} at ${parallelism}: ${String(cause)}\n${process.log.slice(0, 4000)}`, { cause })
  } finally {
    await process.stop()
    await bench.deleteJobData(settings)
  }
}

function computeThroughput(plan: RunPlan, samples: Samples, eventCount: number, verdict: string): Throughput {
  const { usage, peakRssBytes } = samples
  const progress = mergeCommits(samples.progress)
  const whole = { from: usage[0]!.at, to: usage.at(-1)!.at }
  const steady = findSteadySpan([progress], MEASURED_SHARE * (whole.to - whole.from))
  const span = steady ?? whole
  const rates = computeRates(span, [steady ? progress : [{ at: whole.to, records: eventCount }]], usage)
  const notes = [verdict, describeSpan(steady)]
  logRun(plan.system, plan.parallelism, notes, rates, computeCompilerShare(span, usage))
  return { ...rates, peakRssBytes }
}

function createSettings(
  bench: Bench,
  { query, system, parallelism }: RunPlan,
  input: string,
  directory: string,
): Settings {
  const name = createUniqueName()
  const { env } = bench.services
  return {
    job: 'nexmark',
    query,
    keyFields: KEY_FIELDS[query],
    name,
    brokers: env.KAFKA_BROKERS,
    redis: env.REDIS_URL,
    registry: '',
    input,
    output: `${name}-output`,
    rules: '',
    directory,
    state: SYSTEMS[system].state,
    format: 'json',
    compression: 'none',
    parallelism,
    threshold: 0,
  }
}

/** Both systems copy each checkpoint's offsets to a consumer group that has the job's name. */
async function sampleUntilExit(bench: Bench, process: ServerProcess, settings: Settings): Promise<Samples> {
  const startedAt = Date.now()
  const meter = await UsageMeter.start(bench.redis, settings.state)
  const progress: Progress[] = []
  for (let { pid } = process; pid !== undefined; { pid } = process) {
    if (Date.now() - startedAt > RUN_TIMEOUT_MS) throw new Error(`did not finish within ${RUN_TIMEOUT_MS} ms`)
    const records = await bench.driver.request('groupOffsets', { group: settings.name, topic: settings.input })
    if (records > (progress.at(-1)?.records ?? 0)) progress.push({ at: Date.now(), records })
    try {
      await meter.sample(pid, progress.length > 0)
    } catch (error) {
      // The process is exiting.
      if (!['ENOENT', 'ESRCH'].includes(getSystemErrorCode(error))) throw error
    }
    await sleep(POLL_INTERVAL_MS)
  }
  return { usage: meter.usage, peakRssBytes: meter.peakRssBytes, progress }
}
