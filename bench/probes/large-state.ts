import type { Bench, Input } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import type { SystemName } from '../harness/systems.ts'
import { Trial } from '../harness/trial.ts'
import type { JobSpec } from '../jobs/settings.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { measureTimeToOutput } from './lifecycle.ts'

const LARGE_KEY_COUNT = 10_000_000
const SMALL_KEY_COUNT = 10_000
const TIMER_COUNT = 5_000_000

export async function measureRedisKeys(bench: Bench): Promise<Measurement[]> {
  const measurements: Measurement[] = []
  for (const keys of [SMALL_KEY_COUNT, bench.scaleCount(LARGE_KEY_COUNT)]) {
    const input = await createOneRecordPerKey(bench, keys)
    await Trial.run(bench, { system: 'millrace-redis', spec: { job: 'wide-state' }, input }, async (trial) => {
      const description = `${formatNumber(keys)} keys of 100 bytes, millrace-redis`
      await measureTimeToOutput(trial)
      measurements.push(getPeakMemory(description, trial))
      for (const [change, parallelism] of [['Restart', 1] as const, ['Rescale from 1 to 2', 2] as const]) {
        await trial.process.kill()
        await bench.append(input, 1000)
        const value = await measureTimeToOutput(trial, parallelism)
        measurements.push({ measure: `${change} after SIGKILL to first output, ${description}`, value, unit: 'ms' })
      }
    })
  }
  return measurements
}

export async function measureRocksdbKeys(bench: Bench): Promise<Measurement[]> {
  const input = await createOneRecordPerKey(bench, bench.scaleCount(LARGE_KEY_COUNT))
  return [await measurePeakMemory(bench, 'millrace-rocksdb', { job: 'wide-state' }, input, 'keys of 100 bytes')]
}

export async function measureTimers(bench: Bench): Promise<Measurement[]> {
  const input = await createOneRecordPerKey(bench, bench.scaleCount(TIMER_COUNT))
  return [
    await measurePeakMemory(bench, 'millrace-redis', { job: 'timers' }, input, 'pending timers'),
    await measurePeakMemory(bench, 'millrace-rocksdb', { job: 'timers' }, input, 'pending timers'),
  ]
}

export async function createOneRecordPerKey(bench: Bench, keys: number): Promise<Input> {
  const input = await bench.createEmptyInput(createDataset(0, { keys, spread: 'sequential' }))
  await bench.append(input, keys)
  return input
}

function measurePeakMemory(
  bench: Bench,
  system: SystemName,
  spec: JobSpec,
  input: Input,
  label: string,
): Promise<Measurement> {
  return Trial.run(bench, { system, spec, input }, async (trial) => {
    await measureTimeToOutput(trial)
    return getPeakMemory(`${formatNumber(input.dataset.keys)} ${label}, ${system}`, trial)
  })
}

export function getPeakMemory(description: string, trial: Trial): Measurement {
  return { measure: `Peak memory, ${description}`, value: trial.peakRssBytes / 1e6, unit: 'MB' }
}
