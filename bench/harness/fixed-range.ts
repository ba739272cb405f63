import type { Bench } from './bench.ts'
import type { Dataset } from './dataset.ts'
import { computeCompilerShare, computeCpuSeconds } from './steady-state.ts'
import { logRun, type Throughput } from './throughput.ts'
import { Trial, type TrialPlan } from './trial.ts'

export interface FixedRangePlan extends Pick<TrialPlan, 'system' | 'spec'> {
  dataset: Dataset
  /** The records from this index to the end of `dataset` are measured. */
  warmUpRecords: number
}

/**
 * Measures one range of the input, from an idle job to an idle job. A system with repartition topics can have any
 * amount of unfinished work in them, so its output over a few seconds does not tell how much work it did in that time.
 */
export async function measureFixedRange(
  bench: Bench,
  { system, spec, dataset, warmUpRecords }: FixedRangePlan,
  startOptions: Parameters<Trial['start']>[0],
): Promise<Throughput> {
  const input = await bench.createEmptyInput(dataset)
  await bench.append(input, bench.scaleCount(warmUpRecords))
  const recordCount = bench.scaleCount(dataset.records - warmUpRecords)
  return Trial.run(bench, { system, spec, input }, async (trial) => {
    await trial.start(startOptions)
    await trial.drain()
    const from = trial.usage.at(-1)!.at
    await bench.append(input, recordCount)
    const { checked } = (await trial.drain())!
    // The CPU time includes what follows the last commit, such as the write to Redis.
    const span = { from, to: trial.usage.at(-1)!.at }
    const rates = {
      recordsPerSecond: (recordCount * 1000) / (trial.commits.at(-1)!.at - from),
      recordsPerCpuSecond: recordCount / computeCpuSeconds(span, trial.usage),
    }
    const notes = [`${checked} outputs correct, none missing`, `measured the last ${recordCount} records`]
    logRun(system, startOptions?.parallelism, notes, rates, computeCompilerShare(span, trial.usage))
    return { ...rates, peakRssBytes: trial.peakRssBytes }
  })
}
