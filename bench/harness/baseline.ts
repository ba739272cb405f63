import { resolve } from 'node:path'
import type { Workload } from '../workloads.ts'
import type { Bench } from './bench.ts'
import { computeMedian } from './statistics.ts'
import { isMillrace } from './systems.ts'
import { measureConcurrently } from './throughput.ts'

export interface Comparison {
  workload: string
  system: string
  /** For each run, this build's records per CPU-second divided by the baseline's. */
  ratios: number[]
  medianRatio: number
}

/**
 * Runs this build and the one in `directory` at the same time, on one core. A change in the machine's speed then affects both alike,
 * so the ratio resolves differences that are smaller than the spread between consecutive runs.
 */
export async function compareWithBaseline(
  bench: Bench,
  { name, spec, dataset, systems }: Workload,
  directory: string,
): Promise<Comparison[]> {
  const input = await bench.loadInput(dataset)
  const comparisons: Comparison[] = []
  for (const system of systems.filter(isMillrace)) {
    const ratios: number[] = []
    while (ratios.length < bench.options.runs) {
      const [current, baseline] = await bench.withOwnRedis((baselineBench) =>
        measureConcurrently([
          [bench, { system, spec, input, isPinned: true }],
          [baselineBench, { system, spec, input, isPinned: true, checkout: resolve(directory) }],
        ]),
      )
      ratios.push(Number((current!.recordsPerCpuSecond / baseline!.recordsPerCpuSecond).toFixed(3)))
    }
    comparisons.push({ workload: name, system, ratios, medianRatio: computeMedian(ratios) })
  }
  return comparisons
}
