import { availableParallelism } from 'node:os'
import { Command, InvalidArgumentError, Option } from 'commander'
import { getErrorMessage } from '../core/util/errors.ts'
import { compareWithBaseline } from './harness/baseline.ts'
import { Bench, type BenchOptions } from './harness/bench.ts'
import { buildJavaPeers } from './harness/peers.ts'
import { runWorkload } from './harness/run-workload.ts'
import { SYSTEMS } from './harness/systems.ts'
import { QUERY_NAMES } from './nexmark/queries.ts'
import { publishNexmarkResults } from './nexmark/report.ts'
import { NexmarkSuite } from './nexmark/suite.ts'
import { PROBES } from './probes/index.ts'
import { publishMeasurements, publishResults } from './report/publish.ts'
import { WORKLOADS } from './workloads.ts'

interface Options extends BenchOptions {
  workload?: string[]
  probe?: string[]
  nexmark?: string[]
  baseline?: string
}

const options = new Command('npm run bench --')
  .description('Runs Millrace and its peers. With no --workload, --probe or --nexmark, every workload is run.')
  .addOption(
    createChoiceOption('--workload <names...>', 'workloads to run', ['all', ...WORKLOADS.map(({ name }) => name)]),
  )
  .addOption(createChoiceOption('--probe <names...>', 'probes to run', ['all', ...Object.keys(PROBES)]))
  .addOption(createChoiceOption('--nexmark <queries...>', 'Nexmark queries to run', ['all', ...QUERY_NAMES]))
  .addOption(createChoiceOption('--system <names...>', "run only these of a workload's systems", listSystemChoices()))
  .option('--baseline <directory>', 'a built checkout of another version, to compare with in place of the peers')
  .option('--runs <count>', 'of each system, each in a new process; the median is reported', parseCount, 3)
  .option('--stretch <seconds>', 'the measured part of a run', parsePositiveNumber, 4)
  .option(
    '--warm-up <seconds>',
    'from the first commit; up to eight times this while a JVM still compiles',
    parsePositiveNumber,
    10,
  )
  .option('--scale <factor>', 'multiplies the input; below 1, nothing is saved', parsePositiveNumber, 1)
  .option('--parallelism <count>', "Millrace's, in place of --peer-parallelism", parseCount)
  .option('--peer-parallelism <list>', "of every system, as in 1,2; a peer's best counts", parseCountList, [
    ...new Set([1, availableParallelism()]),
  ])
  .parse()
  .opts<Options>()

const probes = Object.entries(PROBES).filter(([name]) => isSelected(name, options.probe))
const queries = QUERY_NAMES.filter((name) => isSelected(name, options.nexmark))
const workloads = WORKLOADS.filter(({ name }) =>
  isSelected(name, options.workload ?? ((options.probe ?? options.nexmark) ? [] : ['all'])),
)
  .map((workload) => ({ ...workload, systems: workload.systems.filter(isSelectedSystem) }))
  .filter(({ systems }) => systems.length > 0)
if (workloads.length + probes.length + queries.length === 0)
  throw new Error('None of those workloads is run on those systems')

await buildJavaPeers()
const bench = await Bench.start(
  options,
  workloads.some(({ dataset }) => dataset.format === 'avro') || probes.some(([name]) => name === 'variations'),
)
try {
  for (const workload of workloads) {
    const { baseline } = options
    if (baseline) await runMeasurement(workload.name, () => compareWithBaseline(bench, workload, baseline))
    else await runMeasurement(workload.name, () => runWorkload(bench, workload, reportFailure), publishResults)
  }
  for (const [name, probe] of probes) {
    await runMeasurement(
      name,
      () => probe(bench),
      (measurements) => publishMeasurements(name, measurements),
    )
  }
  await using nexmark = new NexmarkSuite(bench, isSelectedSystem, reportFailure)
  for (const query of queries) await runMeasurement(query, () => nexmark.runQuery(query), publishNexmarkResults)
} finally {
  await bench.stop()
}

/** Reports a failure instead of throwing, so that the remaining measurements still run. */
async function runMeasurement<T>(
  title: string,
  measure: () => Promise<T>,
  save?: (result: T) => Promise<void>,
): Promise<void> {
  const startedAt = Date.now()
  console.error(title)
  try {
    const result = await measure()
    for (const row of [result].flat()) console.log(JSON.stringify(row))
    if (options.scale >= 1) await save?.(result)
    console.error(`  took ${Math.round((Date.now() - startedAt) / 1000)} s`)
  } catch (error) {
    reportFailure(error)
  }
}

function reportFailure(error: unknown): void {
  console.error(`  FAILED: ${getErrorMessage(error)}`)
  process.exitCode = 1
}

function isSelected(name: string, selected: string[] = []): boolean {
  return selected.includes('all') || selected.includes(name)
}

function isSelectedSystem(system: string): boolean {
  return options.system?.some((selected) => system.startsWith(selected)) ?? true
}

function listSystemChoices(): string[] {
  return ['millrace', 'flink', 'kafka-streams', ...Object.keys(SYSTEMS)]
}

function createChoiceOption(flags: string, description: string, names: string[]): Option {
  return new Option(flags, description).choices(names)
}

function parsePositiveNumber(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text)
  throw new InvalidArgumentError('It must be a number above zero.')
}

function parseCount(text: string): number {
  if (Number.isInteger(parsePositiveNumber(text))) return Number(text)
  throw new InvalidArgumentError('It must be a positive integer.')
}

function parseCountList(text: string): number[] {
  return text.split(',').map(parseCount)
}
