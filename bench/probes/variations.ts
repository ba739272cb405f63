import { createUniqueName, type Bench, type Input } from '../harness/bench.ts'
import { PARTITION_COUNT } from '../harness/dataset.ts'
import type { JobSpec } from '../jobs/settings.ts'
import type { Measurement } from '../report/results.ts'
import { measureSideBySide, SIDE_BY_SIDE_DATASET } from './side-by-side.ts'

const TITLES: Record<NonNullable<JobSpec['variation']>, string> = {
  map: 'A `filter` and a `map` before `keyBy`',
  'record-source': '`kafkaRecordSource`',
  object: 'A five-field object in value state',
  'write-all': 'Every record written',
  'map-async': 'A `mapAsync` that returns at once',
  list: 'The last 20 readings in list state, by `get` and `update`',
  valibot: 'valibot in place of zod',
  protobuf: 'Protobuf in place of JSON',
  mixed: 'Three event types in one topic',
}

/** One run of each suffices, since a change in the machine's speed affects both jobs alike. */
const RUN_COUNT = 1

/** The CPU time per record of ordinary variations of the alert job, each relative to the plain job beside it. */
export async function measureVariations(bench: Bench): Promise<Measurement[]> {
  const secondOutput = createUniqueName()
  await bench.driver.request('create', { topic: secondOutput, partitions: PARTITION_COUNT })
  const measurements: Measurement[] = []
  try {
    for (const [variation, measure] of Object.entries(TITLES) as [JobSpec['variation'], string][])
      measurements.push({ measure, value: await measurePercentage(bench, { variation, secondOutput }), unit: '%' })
  } finally {
    await bench.driver.request('delete', { naming: secondOutput })
  }
  return measurements
}

async function measurePercentage(bench: Bench, spec: Pick<JobSpec, 'variation' | 'secondOutput'>): Promise<number> {
  const compare = async (input?: Input): Promise<number> => {
    const variants = { plain: { job: 'alerts' }, varied: { job: 'variations', ...spec, input } } as const
    const [plain, varied] = await measureSideBySide(bench, variants, RUN_COUNT)
    return (100 * plain!.value) / varied!.value
  }
  const format = spec.variation
  if (format !== 'protobuf' && format !== 'mixed') return compare()
  const records = bench.scaleCount(SIDE_BY_SIDE_DATASET.records)
  return bench.withSecondInput({ ...SIDE_BY_SIDE_DATASET, format, records }, compare)
}
