import type { Bench } from '../harness/bench.ts'
import type { JobSpec } from '../jobs/settings.ts'
import type { Measurement } from '../report/results.ts'
import { measureSideBySide } from './side-by-side.ts'

const JOBS: [title: string, spec: JobSpec][] = [
  ['Alerts', { job: 'alerts' }],
  ['List and map state with TTL', { job: 'history', ttl: 3_600_000 }],
]

/** No record fails, so the difference is the cost of the undo log and of buffering each record's output. */
export async function measureOnErrorOverhead(bench: Bench): Promise<Measurement[]> {
  const measurements: Measurement[] = []
  for (const [title, spec] of JOBS) {
    const variants: Record<string, JobSpec> = {
      [`${title}, without \`onError\``]: spec,
      [`${title}, with \`onError: 'dead-letter'\``]: { ...spec, onError: 'dead-letter' },
    }
    measurements.push(...(await measureSideBySide(bench, variants)))
  }
  return measurements
}
