import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import type { SystemName } from '../harness/systems.ts'
import { Trial } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { getPeakMemory } from './large-state.ts'
import { measureTimeToOutput } from './lifecycle.ts'

const TABLE_ROW_COUNT = 10_000_000
const LOOKUP_COUNT = 50_000
const DEPENDANT_COUNT = 1_000_000
/** The job has no output until its table has loaded. */
const LOAD_TIMEOUT_MS = 600_000

/** The lookups that follow the load show that the table has its rows. */
export async function measureTableLoad(bench: Bench): Promise<Measurement[]> {
  const rowCount = bench.scaleCount(TABLE_ROW_COUNT)
  const input = await bench.createEmptyInput(createDataset(0, { keys: rowCount, tableRows: rowCount }))
  await bench.append(input, LOOKUP_COUNT)
  const plan = { system: 'millrace-redis', spec: { job: 'tables' }, input, commitTimeoutMs: LOAD_TIMEOUT_MS } as const
  return Trial.run(bench, plan, async (trial) => {
    const description = `a table of ${formatNumber(rowCount)} rows, millrace-redis`
    const value = await measureTimeToOutput(trial)
    return [
      { measure: `Process start to first joined output, ${description}`, value, unit: 'ms' },
      getPeakMemory(`loading ${description}`, trial),
    ]
  })
}

export async function measureTableFanOut(bench: Bench): Promise<Measurement[]> {
  const measurements: Measurement[] = []
  for (const system of ['millrace-heap', 'millrace-redis'] as const) {
    measurements.push(...(await measureRowUpdate(bench, system)))
  }
  return measurements
}

/** All purchases refer to one customer, whose row then changes. Output is committed once for each checkpoint. */
async function measureRowUpdate(bench: Bench, system: SystemName): Promise<Measurement[]> {
  const keys = bench.scaleCount(DEPENDANT_COUNT)
  const dataset = createDataset(0, { format: 'purchase', keys, spread: 'sequential', tableRows: 1 })
  const input = await bench.createEmptyInput(dataset)
  await bench.append(input, keys)
  return Trial.run(bench, { system, spec: { job: 'tables' }, input }, async (trial) => {
    await measureTimeToOutput(trial)
    const commitCount = trial.commits.length
    await bench.appendTableRecords(input, 1)
    const updatedAt = Date.now()
    await trial.drain()
    const times = [updatedAt, ...trial.commits.slice(commitCount).map(({ at }) => at)]
    const maxIntervalMs = Math.max(...times.slice(1).map((at, index) => at - times[index]!))
    const description = `a row with ${formatNumber(keys)} dependants, ${system}`
    return [
      { measure: `Update to last result, ${description}`, value: times.at(-1)! - updatedAt, unit: 'ms' },
      { measure: `Longest time with no commit during that update, ${system}`, value: maxIntervalMs, unit: 'ms' },
      getPeakMemory(description, trial),
    ]
  })
}
