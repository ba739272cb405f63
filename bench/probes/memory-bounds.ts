import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { Trial } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { createOneRecordPerKey, getPeakMemory } from './large-state.ts'
import { measureTimeToOutput } from './lifecycle.ts'

const KEY_COUNT = 20_000
const VALUE_BYTES = 40_000
const FAN_OUT_RECORD_COUNT = 10_000_000

/** A few small input records touch far more state than fits in the cache. Each phase is a new process. */
export async function measureLargeValues(bench: Bench): Promise<Measurement[]> {
  const keyCount = bench.scaleCount(KEY_COUNT)
  const input = await createOneRecordPerKey(bench, keyCount)
  const spec = { job: 'large-values', size: VALUE_BYTES } as const
  const description = `${formatNumber(keyCount)} keys of ${VALUE_BYTES / 1000} kB, millrace-redis`
  return Trial.run(bench, { system: 'millrace-redis', spec, input }, async (trial) => {
    await measureTimeToOutput(trial)
    const firstWrite = getPeakMemory(`writing ${description}`, trial)
    await trial.process.kill()
    await bench.append(input, keyCount)
    await measureTimeToOutput(trial)
    return [firstWrite, getPeakMemory(`reading and rewriting ${description}, after SIGKILL`, trial)]
  })
}

/** One input record becomes millions, which go either straight to Kafka or through an exchange between two threads. */
export async function measureFanOut(bench: Bench): Promise<Measurement[]> {
  const input = await bench.createEmptyInput(createDataset(0))
  await bench.append(input, 1)
  const size = bench.scaleCount(FAN_OUT_RECORD_COUNT)
  const measurements: Measurement[] = []
  for (const isKeyed of [false, true]) {
    for (const emitter of ['flatMap', 'out.collect'] as const) {
      const spec = { job: 'fan-out', size, emitter, isKeyed } as const
      const destination = isKeyed ? '`keyBy` at parallelism 2' : 'Kafka'
      await Trial.run(bench, { system: 'millrace-heap', spec, input }, async (trial) => {
        await trial.computeExpectedOutput()
        await measureTimeToOutput(trial, isKeyed ? 2 : undefined)
        const description = `${formatNumber(size)} records from one input by \`${emitter}\`, to ${destination}`
        measurements.push(getPeakMemory(description, trial))
      })
    }
  }
  return measurements
}
