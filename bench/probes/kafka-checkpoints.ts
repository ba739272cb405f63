import { getCheckpointTopic } from '../../connectors/kafka/transactions/names.ts'
import { readCommitted, withAdmin, type TopicRecord } from '../../it-tests/support/index.ts'
import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { sum } from '../harness/statistics.ts'
import { computeMedians, measureThroughput, type Throughput } from '../harness/throughput.ts'
import { Trial, type TrialPlan } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { runUntilCheckpoint } from './checkpoints.ts'
import { createOneRecordPerKey } from './large-state.ts'
import { measureTimeToOutput } from './lifecycle.ts'

/** Follows the harness's own `--checkpoints`, and so replaces it. */
const KAFKA_FLAGS = ['--checkpoints', 'kafka']

/** The runs alternate, so that a drift in the machine's speed affects both storages alike. */
export async function measureKafkaCheckpointCost(bench: Bench): Promise<Measurement[]> {
  const input = await bench.loadInput(createDataset(20_000_000))
  const plan: TrialPlan = { system: 'millrace-heap', spec: { job: 'alerts' }, input }
  const directoryRuns: Throughput[] = []
  const kafkaRuns: Throughput[] = []
  while (kafkaRuns.length < bench.options.runs) {
    directoryRuns.push(await measureThroughput(bench, plan))
    kafkaRuns.push(await measureThroughput(bench, plan, { flags: KAFKA_FLAGS }))
  }
  const [directory, kafka] = [computeMedians(directoryRuns), computeMedians(kafkaRuns)]
  return [
    { measure: 'Alerts, checkpoints in a directory', value: directory.recordsPerSecond, unit: 'records/s' },
    { measure: 'Alerts, checkpoints in Kafka', value: kafka.recordsPerSecond, unit: 'records/s' },
    {
      measure: 'Throughput with checkpoints in Kafka, relative to a directory',
      value: (100 * kafka.recordsPerSecond) / directory.recordsPerSecond,
      unit: '%',
    },
    {
      measure: 'Records per CPU-second of the job with checkpoints in Kafka, relative to a directory',
      value: (100 * kafka.recordsPerCpuSecond) / directory.recordsPerCpuSecond,
      unit: '%',
    },
  ]
}

export async function measureKafkaCheckpointRestart(bench: Bench): Promise<Measurement[]> {
  const keyCount = bench.scaleCount(10_000_000)
  const input = await createOneRecordPerKey(bench, keyCount)
  return Trial.run(bench, { system: 'millrace-redis', spec: { job: 'wide-state' }, input }, async (trial) => {
    await measureTimeToOutput(trial, undefined, KAFKA_FLAGS)
    await trial.process.kill()
    await bench.append(input, 1000)
    const description = `${formatNumber(keyCount)} keys of 100 bytes, millrace-redis, checkpoints in Kafka`
    const value = await measureTimeToOutput(trial, undefined, KAFKA_FLAGS)
    return [{ measure: `Restart after SIGKILL to first output, ${description}`, value, unit: 'ms' }]
  })
}

export async function measureKafkaCheckpointHistory(bench: Bench): Promise<Measurement[]> {
  const input = await bench.createEmptyInput(createDataset(0))
  return Trial.run(bench, { system: 'millrace-heap', spec: { job: 'checkpoints' }, input }, async (trial) => {
    const measurements: Measurement[] = []
    for (const count of [100, Math.max(200, bench.scaleCount(10_000))]) {
      const description = `1,000 keys after ${formatNumber(count)} checkpoints in Kafka`
      await runUntilCheckpoint(trial, count, KAFKA_FLAGS)
      const [indexRecords, dataRecords] = [await readTopic(trial, 'index'), await readTopic(trial, 'data')]
      const liveChunks = [...new Map(dataRecords.map((record) => [record.key, record])).values()]
      for (const [subject, records] of [
        ['Index topic', indexRecords],
        ['Data topic as it is', dataRecords],
        ['Data topic once compacted', liveChunks.filter(({ value }) => value !== null)],
      ] as const) {
        const bytes = sum(records.map(({ key, value }) => (key?.length ?? 0) + (value?.length ?? 0)))
        measurements.push({ measure: `${subject}, ${description}`, value: bytes / 1e3, unit: 'kB' })
      }
      const value = await runUntilCheckpoint(trial, count + 1, KAFKA_FLAGS)
      measurements.push({ measure: `Start, restore, checkpoint and exit, ${description}`, value, unit: 'ms' })
    }
    return measurements
  })
}

/** The data topic is created by the first large file. */
async function readTopic({ settings: { name, brokers } }: Trial, role: 'index' | 'data'): Promise<TopicRecord[]> {
  const topic = getCheckpointTopic(name, role)
  if (!(await withAdmin(brokers, (admin) => admin.listTopics())).includes(topic)) return []
  return readCommitted(topic, { brokers, encoding: 'latin1' })
}
