import { findFreePort } from '../../it-tests/services/index.ts'
import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { measureThroughput, computeMedians, type Throughput } from '../harness/throughput.ts'
import type { TrialPlan } from '../harness/trial.ts'
import type { Measurement } from '../report/results.ts'

const SCRAPE_INTERVAL_MS = 1000

/** Both write one result per key and second, over more than three hours of event time. */
export async function measureLongWindow(bench: Bench): Promise<Measurement[]> {
  const input = await bench.loadInput(createDataset(12_000_000, { keys: 40, perSecond: 1000 }))
  const plan = (size: number): TrialPlan => ({
    system: 'millrace-heap',
    spec: { job: 'windows', size, slide: 1000 },
    input,
  })
  return [
    await measureRate(bench, 'Tumbling windows of 1 s', plan(1000)),
    await measureRate(bench, 'Sliding windows of 1 h by 1 s', plan(3_600_000)),
  ]
}

export async function measureDashboardOverhead(bench: Bench): Promise<Measurement[]> {
  const input = await bench.loadInput(createDataset(12_000_000))
  const plan: TrialPlan = { system: 'millrace-heap', spec: { job: 'alerts' }, input }
  const baseline = await measureRate(bench, 'Alerts without `--ui`', plan)
  const port = await findFreePort()
  let scrapeCount = 0
  const scrape = async (): Promise<void> => {
    const response = await fetch(`http://127.0.0.1:${port}/metrics`)
    if ((await response.text()).includes('millrace_')) scrapeCount++
  }
  // The job is not listening at first, nor at the end.
  const scraper = setInterval(() => void scrape().catch(() => {}), SCRAPE_INTERVAL_MS)
  try {
    const scraped = await measureRate(bench, 'Alerts with `--ui`, scraped each second', plan, ['--ui', String(port)])
    if (scrapeCount === 0) throw new Error('No scrape of /metrics succeeded')
    return [baseline, scraped]
  } finally {
    clearInterval(scraper)
  }
}

export async function measureRate(
  bench: Bench,
  measure: string,
  plan: TrialPlan,
  flags?: string[],
): Promise<Measurement> {
  const runs: Throughput[] = []
  while (runs.length < bench.options.runs) runs.push(await measureThroughput(bench, plan, { flags }))
  return { measure, value: computeMedians(runs).recordsPerCpuSecond, unit: 'records/CPU-second' }
}
