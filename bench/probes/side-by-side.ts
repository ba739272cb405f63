import type { Bench, Input } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import type { SystemName } from '../harness/systems.ts'
import { computeMedians, measureConcurrently, type Throughput } from '../harness/throughput.ts'
import type { JobSpec } from '../jobs/settings.ts'
import type { Measurement } from '../report/results.ts'

export const SIDE_BY_SIDE_DATASET = createDataset(24_000_000)

/**
 * Runs variants of a job on heap state at the same time on one core, so that a change in the machine's speed affects all alike.
 * `variants` are by the title of their measurement. They must have the same output, since the driver expects one at a time.
 */
export async function measureSideBySide(
  bench: Bench,
  variants: Record<string, JobSpec & { system?: SystemName; input?: Input }>,
  runCount = bench.options.runs,
): Promise<Measurement[]> {
  const defaultInput = await bench.loadInput(SIDE_BY_SIDE_DATASET)
  const plans = Object.values(variants).map(({ system = 'millrace-heap', input = defaultInput, ...spec }) => ({
    system,
    spec,
    input,
    isPinned: true,
  }))
  const runs: Throughput[][] = []
  while (runs.length < runCount) runs.push(await measureConcurrently(plans.map((plan) => [bench, plan])))
  return Object.keys(variants).map((measure, index) => ({
    measure,
    value: computeMedians(runs.map((run) => run[index]!)).recordsPerCpuSecond,
    unit: 'records/CPU-second',
  }))
}
