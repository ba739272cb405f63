import type { Result } from '../report/results.ts'
import type { Workload } from '../workloads.ts'
import type { Bench } from './bench.ts'
import { measureFixedRange } from './fixed-range.ts'
import { isJvm, isMillrace, type SystemName } from './systems.ts'
import { measureThroughput, computeMedians, type Throughput } from './throughput.ts'

/** One system at one parallelism. */
interface Candidate {
  system: SystemName
  parallelism: number | undefined
  runs: Throughput[]
}

/**
 * Runs the systems in round-robin order, so that a drift in machine speed affects all equally. Millrace has a result
 * for each parallelism, and a peer gets the best value of each metric over them. A system that fails is reported to `onFailure`, and has no result.
 */
export async function runWorkload(
  bench: Bench,
  { name, spec, dataset, systems, warmUpRecords }: Workload,
  onFailure: (error: unknown) => void,
): Promise<Result[]> {
  const measure = async (system: SystemName, parallelism: number | undefined): Promise<Throughput> =>
    warmUpRecords === undefined
      ? measureThroughput(bench, { system, spec, input: await bench.loadInput(dataset) }, { parallelism })
      : measureFixedRange(bench, { system, spec, dataset, warmUpRecords }, { parallelism })
  let candidates = systems.flatMap((system) =>
    listParallelisms(system, bench).map((parallelism): Candidate => ({ system, parallelism, runs: [] })),
  )
  for (let runIndex = 0; runIndex < bench.options.runs; runIndex++) {
    for (const { system, parallelism, runs } of candidates) {
      try {
        runs.push(await measure(system, parallelism))
      } catch (error) {
        onFailure(error)
        candidates = candidates.filter((other) => other.system !== system)
      }
    }
    if (runIndex === 0) candidates = candidates.filter((entry) => !candidates.some((other) => dominates(other, entry)))
  }
  return systems.flatMap((system) => {
    const byLabel = Map.groupBy(
      candidates.filter((entry) => entry.system === system),
      getResultLabel,
    )
    return Array.from(byLabel, ([label, group]) => ({
      workload: name,
      system: label,
      ...selectBest(group.map(({ runs }) => computeMedians(runs))),
    }))
  })
}

function listParallelisms(system: SystemName, { options }: Bench): (number | undefined)[] {
  if (isMillrace(system) && options.parallelism) return [options.parallelism]
  return isMillrace(system) || isJvm(system) ? options.peerParallelism : [undefined]
}

function getResultLabel({ system, parallelism }: Candidate): string {
  return isMillrace(system) && parallelism !== 1 ? `${system}-p${parallelism}` : system
}

/** Whether the first run beat that of `other`, the same peer, in both rates. `other` is then not run again. */
function dominates({ system, runs: [first] }: Candidate, other: Candidate): boolean {
  const { recordsPerSecond, recordsPerCpuSecond } = other.runs[0]!
  return (
    system === other.system &&
    !isMillrace(system) &&
    first!.recordsPerSecond > recordsPerSecond &&
    first!.recordsPerCpuSecond > recordsPerCpuSecond
  )
}

function selectBest(results: Throughput[]): Throughput {
  return {
    recordsPerSecond: Math.max(...results.map((entry) => entry.recordsPerSecond)),
    recordsPerCpuSecond: Math.max(...results.map((entry) => entry.recordsPerCpuSecond)),
    peakRssBytes: Math.min(...results.map((entry) => entry.peakRssBytes)),
  }
}
