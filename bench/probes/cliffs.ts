import type { Bench } from '../harness/bench.ts'
import { createDataset, type Dataset } from '../harness/dataset.ts'
import { Trial } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { measureTimeToOutput } from './lifecycle.ts'

interface Case {
  title: string
  data: Dataset
  rules?: number
}

const RECORD_COUNT = 1_000_000

const createTextDataset = (records: number, bytes: number): Dataset =>
  createDataset(records, { format: 'text', keys: 100, bytes })

const CASES: Case[] = [
  { title: '4 partitions, 1 rule', data: createDataset(RECORD_COUNT) },
  { title: '100,000 rules', data: createDataset(RECORD_COUNT), rules: 100_000 },
  { title: 'Ten times the input', data: createDataset(10 * RECORD_COUNT) },
  { title: '1 partition', data: createDataset(RECORD_COUNT, { partitions: 1 }) },
  { title: 'One hot key', data: createDataset(RECORD_COUNT, { keys: 1 }) },
  { title: 'Full batches', data: createDataset(RECORD_COUNT / 10) },
  { title: 'Single-record batches', data: createDataset(RECORD_COUNT / 10, { singleRecordBatches: true }) },
  { title: '10-byte records', data: createTextDataset(RECORD_COUNT, 10) },
  { title: '1 KB records', data: createTextDataset(300_000, 1000) },
  { title: '1 MB records', data: createTextDataset(300, 1_000_000) },
  { title: '1,000 partitions', data: createDataset(RECORD_COUNT, { partitions: 1000 }) },
]

/** Measures complete runs, including start-up. A performance cliff appears as a multiple of the adjacent cases. */
export async function measureCliffs(bench: Bench): Promise<Measurement[]> {
  const measurements: Measurement[] = []
  for (const { title, data, rules } of CASES) {
    const input = await bench.loadInput(data)
    const spec = { job: data.format === 'text' ? 'sized' : 'alerts' } as const
    await Trial.run(bench, { system: 'millrace-heap', spec, input, rules }, async (trial) => {
      await trial.computeExpectedOutput()
      await measureTimeToOutput(trial)
      const description = `${title} (${formatNumber(input.dataset.records)} records)`
      measurements.push(
        { measure: `${description}, time`, value: (trial.commits.at(-1)!.at - trial.startedAt) / 1000, unit: 's' },
        { measure: `${description}, CPU`, value: trial.cpuSeconds, unit: 's' },
        { measure: `${description}, peak memory`, value: trial.peakRssBytes / 1e6, unit: 'MB' },
      )
    })
  }
  return measurements
}
