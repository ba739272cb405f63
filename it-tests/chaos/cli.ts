import { Command, Option } from 'commander'
import pLimit from 'p-limit'
import { killJobs } from '../support/index.ts'
import { Broker } from './broker.ts'
import { DEFECTS, type Defect } from './builds.ts'
import { FAULTS, MODES, type FaultName, type Mode } from './faults.ts'
import { runTrial, type TrialResult } from './trial.ts'

interface Options {
  seeds: number
  firstSeed: number
  faults: number
  concurrency: number
  brokers: number
  timeout: number
  mode: Mode
  checkpoints: 'kafka' | 'directory'
  postgres: boolean
  defect?: Defect
  inject?: FaultName[]
}

const MAX_PRINTED_VIOLATIONS = 5

const options = new Command('npm run chaos --')
  .description('Injects faults into running jobs, and checks their output. SIGTERM ends the faults early.')
  .option('--seeds <n>', 'how many', Number, 10)
  .option('--first-seed <n>', 'the others follow it', Number, 1)
  .option('--faults <n>', 'for each seed', Number, 50)
  .option('--concurrency <n>', 'seeds that run side by side', Number, 4)
  .option('--brokers <n>', 'the size of the Kafka cluster; with fewer than 3, partitions have one replica', Number, 2)
  .option('--timeout <ms>', 'for transactions and sessions: raise it on a busy machine', Number, 6000)
  .addOption(new Option('--mode <mode>', 'one process, a cluster, or each in turn').choices(MODES).default('mixed'))
  .addOption(
    new Option('--checkpoints <storage>', 'with kafka, each start has an empty working directory')
      .choices(['kafka', 'directory'])
      .default('kafka'),
  )
  .option('--no-postgres', 'write to Kafka only')
  .addOption(new Option('--defect <name>', 'break this in a copy of the build').choices(Object.keys(DEFECTS)))
  .addOption(new Option('--inject <faults...>', 'these in order, instead of random ones').choices(Object.keys(FAULTS)))
  .parse()
  .opts<Options>()

const stop = new AbortController()
process.once('SIGTERM', () => stop.abort()).once('exit', () => void killJobs())

const totalFaultCount = options.seeds * (options.inject?.length ?? options.faults)
const startedAt = performance.now()
let faultCount = 0

const broker = await Broker.start(options.brokers)
try {
  const seeds = Array.from({ length: options.seeds }, (_, index) => options.firstSeed + index)
  const results = (await pLimit(options.concurrency).map(seeds, runSeed)).flat()
  const faults = results.flatMap(({ injected }) => injected)
  const failed = results.filter(({ failure, violations }) => failure || violations.length > 0).length
  console.log(`${faults.length} faults over ${results.length} seeds, of which ${failed} failed`, countEach(faults))
  if (failed > 0 || faults.length === 0) process.exitCode = 1
} finally {
  await broker.kafka.stop()
}

async function runSeed(seed: number): Promise<TrialResult[]> {
  if (stop.signal.aborted) return []
  const onFault = (name: FaultName): void => {
    const elapsedSeconds = Math.round((performance.now() - startedAt) / 1000)
    console.error(`${elapsedSeconds} s: fault ${++faultCount} of ${totalFaultCount}, seed ${seed}: ${name}`)
  }
  const result = await runTrial(broker, {
    ...options,
    faults: options.inject ?? options.faults,
    seed,
    signal: stop.signal,
    onFault,
  })
  const { backend, injected, inCluster, events, postgres, stops, violations, failure, evidence } = result
  const found = countEach(violations.map(({ kind }) => kind))
  console.log(`seed ${seed}, ${backend}: ${injected.length} faults (${inCluster} in a cluster), ${events} events`, {
    ...postgres,
    stops,
    found,
  })
  if (failure) console.log(`  ${failure}`)
  for (const { kind, detail } of violations.slice(0, MAX_PRINTED_VIOLATIONS)) console.log(`  ${kind}: ${detail}`)
  if (evidence) console.log(`  Logs, checkpoints and topics are in ${evidence}`)
  return [result]
}

function countEach(names: string[]): Record<string, number> {
  const counts: Record<string, number> = {}
  for (const name of names.toSorted()) counts[name] = (counts[name] ?? 0) + 1
  return counts
}
