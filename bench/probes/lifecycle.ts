import { setTimeout as sleep } from 'node:timers/promises'
import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { computeMedian } from '../harness/statistics.ts'
import { Trial, type TrialPlan } from '../harness/trial.ts'
import { readCpuSeconds } from '../harness/usage.ts'
import type { Measurement } from '../report/results.ts'

/** V8 shrinks the heap once, after about eight seconds of idleness. */
const SETTLE_MS = 15_000
const IDLE_DURATION_MS = 10_000

/** Starts the job, and returns the milliseconds until its first new output can be read. Then checks all of it. */
export async function measureTimeToOutput(trial: Trial, parallelism?: number, flags?: string[]): Promise<number> {
  await trial.start({ parallelism, flags })
  const readableAt = await trial.waitForCommit()
  await trial.drain()
  return readableAt - trial.startedAt
}

export async function measureStartUp(bench: Bench): Promise<Measurement[]> {
  const plan = await createSmallAlertPlan(bench)
  const times: number[] = []
  for (let run = 0; run < bench.options.runs; run++) times.push(await Trial.run(bench, plan, measureTimeToOutput))
  return [{ measure: 'Process start to first committed output', value: computeMedian(times), unit: 'ms' }]
}

export async function measureIdleCpu(bench: Bench): Promise<Measurement[]> {
  return Trial.run(bench, await createSmallAlertPlan(bench), async (trial) => {
    await measureTimeToOutput(trial)
    await sleep(SETTLE_MS)
    const before = readCpuSeconds(trial.process.pid!)
    await sleep(IDLE_DURATION_MS)
    const share = ((readCpuSeconds(trial.process.pid!) - before) * 1000) / IDLE_DURATION_MS
    return [{ measure: 'CPU of an idle alert job', value: 100 * share, unit: '% of a core' }]
  })
}

async function createSmallAlertPlan(bench: Bench): Promise<TrialPlan> {
  const input = await bench.createEmptyInput(createDataset(0))
  await bench.append(input, 1000)
  return { system: 'millrace-heap', spec: { job: 'alerts' }, input }
}
