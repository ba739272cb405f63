import { createThresholdRule } from '../harness/alert-rules.ts'
import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { sum } from '../harness/statistics.ts'
import { Trial } from '../harness/trial.ts'
import type { JobSpec } from '../jobs/settings.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { getPeakMemory } from './large-state.ts'
import { measureRate } from './overheads.ts'

const RECORD_COUNT = 12_000_000
const OPEN_ALERT_COUNT = 1_000_000
/** Gives every reading one timestamp, so that the time of each resolution is known in advance. */
const RECORDS_PER_SECOND = 2_000_000_000
/** No reading is above this. */
const RAISED_THRESHOLD = 1000

export function measureThresholdRule(bench: Bench): Promise<Measurement[]> {
  return measureRates(bench, {
    'The hand-written alert job': { job: 'alerts' },
    'One threshold rule': { job: 'rules', rule: 'threshold' },
  })
}

export function measureDeviceRules(bench: Bench): Promise<Measurement[]> {
  return measureRates(bench, {
    '10 rules of one device each, which match 0.1% of readings': { job: 'rules', rule: 'devices', size: 10 },
    '10 rules of 1,000 devices each': { job: 'rules', rule: 'devices', size: 10, devicesPerRule: 1000 },
    '10,000 rules of one device each': { job: 'rules', rule: 'devices', size: 10_000 },
  })
}

/** Every key has an open alert, and a raised threshold resolves them all. */
export async function measureRuleChange(bench: Bench): Promise<Measurement[]> {
  const keys = bench.scaleCount(OPEN_ALERT_COUNT)
  const input = await bench.createEmptyInput(
    createDataset(0, { keys, spread: 'sequential', perSecond: RECORDS_PER_SECOND }),
  )
  await bench.append(input, keys)
  const description = `a rule change on ${formatNumber(keys)} open alerts, millrace-redis`
  return Trial.run(
    bench,
    { system: 'millrace-redis', spec: { job: 'rules', rule: 'change' }, input },
    async (trial) => {
      await trial.computeExpectedOutput()
      await trial.start()
      await trial.waitUntil(
        async () => sum(trial.commits.at(-1)?.offsets ?? []) >= keys && (await trial.checkOutput()).checked === keys,
      )
      const [sentAt, commitCount] = [Date.now(), trial.commits.length]
      const records = [createThresholdRule('high', RAISED_THRESHOLD)]
      await bench.driver.request('produce', { topic: trial.settings.rules, records })
      await trial.drain()
      const times = [sentAt, ...trial.commits.slice(commitCount).map(({ at }) => at)]
      const maxGapMs = Math.max(...times.slice(1).map((time, index) => time - times[index]!))
      return [
        { measure: `Until all are resolved and committed, ${description}`, value: times.at(-1)! - sentAt, unit: 'ms' },
        { measure: `Longest time without a commit, ${description}`, value: maxGapMs, unit: 'ms' },
        getPeakMemory(`opening the alerts and then ${description}`, trial),
      ]
    },
  )
}

async function measureRates(bench: Bench, specs: Record<string, JobSpec>): Promise<Measurement[]> {
  const input = await bench.loadInput(createDataset(RECORD_COUNT))
  const measurements: Measurement[] = []
  for (const [measure, spec] of Object.entries(specs))
    measurements.push(await measureRate(bench, measure, { system: 'millrace-heap', spec, input }))
  return measurements
}
