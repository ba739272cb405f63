import { setTimeout as sleep } from 'node:timers/promises'
import type { Bench } from '../harness/bench.ts'
import { createDataset, PARTITION_COUNT } from '../harness/dataset.ts'
import { sum } from '../harness/statistics.ts'
import { isMillrace, type SystemName } from '../harness/systems.ts'
import { Trial, type TrialPlan } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'

const SPEC = { job: 'alerts', cluster: true } as const
const KEY_COUNT = 5_000_000
/** Both members must have their assignment before there is state: Kafka Streams is slow to move a stateful task. */
const REBALANCE_WAIT_MS = 20_000
/**
 * Enough alerts that transaction markers, which occupy offsets too, are not mistaken for the moved subtasks' output.
 */
const RECORDS_AFTER_LOSS = 40_000

/**
 * Measures complete runs, including start-up: within a run, the sending side may be far ahead of the receiving side.
 */
export async function measureClusterCost(bench: Bench): Promise<Measurement[]> {
  const input = await bench.loadInput(createDataset(16_000_000))
  const runs: [SystemName, number][] = [
    ['millrace-heap', 1],
    ['millrace-heap', 2],
    ['millrace-heap', 4],
    ['kafka-streams-memory', 1],
  ]
  const measurements: Measurement[] = []
  for (const [system, memberCount] of runs) {
    const cpuSeconds = await Trial.run(bench, { system, spec: SPEC, input }, async (trial) => {
      await trial.computeExpectedOutput()
      await startTrial(trial, system)
      for (let member = 1; member < memberCount; member++) await trial.addMember()
      await trial.drain()
      return trial.usage.find(({ at }) => at >= trial.commits.at(-1)!.at)!.cpu
    })
    const measure = `Alerts through a repartition topic, ${memberCount} of ${system}`
    measurements.push({ measure, value: input.dataset.records / cpuSeconds, unit: 'records/CPU-second' })
  }
  return measurements
}

export async function measureHandover(bench: Bench): Promise<Measurement[]> {
  const measurements: Measurement[] = []
  for (const system of ['millrace-redis', 'kafka-streams-rocksdb'] as const) {
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      const input = await bench.createEmptyInput(
        createDataset(0, { keys: bench.scaleCount(KEY_COUNT), spread: 'sequential' }),
      )
      const value = await measurePauseAfterSignal(signal, bench, { system, spec: SPEC, input })
      const measure = `${signal} of one of two members to its subtasks' next output, ${formatNumber(input.dataset.keys)} keys, ${system}`
      measurements.push({ measure, value, unit: 'ms' })
    }
  }
  return measurements
}

/** Milliseconds from the signal until the alerts for new readings of all subtasks can be read. */
function measurePauseAfterSignal(signal: NodeJS.Signals, bench: Bench, plan: TrialPlan): Promise<number> {
  return Trial.run(bench, plan, async (trial) => {
    await startTrial(trial, plan.system)
    const leavingMember = await trial.addMember()
    await sleep(REBALANCE_WAIT_MS)
    await bench.append(plan.input, plan.input.dataset.keys)
    await trial.drain()
    const expectedCount =
      (await trial.computeExpectedOutput(plan.input.dataset.records + RECORDS_AFTER_LOSS)) -
      (await trial.computeExpectedOutput())
    const getCommittedCount = (): number => sum(trial.commits.at(-1)!.offsets)
    const before = getCommittedCount()
    const signalledAt = Date.now()
    await leavingMember.kill(signal)
    await bench.append(plan.input, RECORDS_AFTER_LOSS)
    await trial.waitUntil(() => getCommittedCount() >= before + expectedCount)
    const pauseMs = trial.commits.at(-1)!.at - signalledAt
    await trial.drain()
    return pauseMs
  })
}

/** Millrace gets as many subtasks as Kafka Streams has tasks for each sub-topology. */
function startTrial(trial: Trial, system: SystemName): Promise<void> {
  return trial.start({ parallelism: isMillrace(system) ? PARTITION_COUNT : undefined })
}
