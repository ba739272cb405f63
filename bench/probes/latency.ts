import type { Bench } from '../harness/bench.ts'
import { createDataset, PARTITION_COUNT } from '../harness/dataset.ts'
import type { LiveLog } from '../harness/driver.ts'
import { computePercentile } from '../harness/statistics.ts'
import { isJvm, type SystemName } from '../harness/systems.ts'
import { MAX_WARM_UP_FACTOR } from '../harness/throughput.ts'
import { Trial } from '../harness/trial.ts'
import type { Measurement } from '../report/results.ts'

const MEASUREMENT_DURATION_MS = 10_000
const RULE_INTERVAL_MS = 50
/** A second's alerts. A system that has not caught up has a different latency in the first and the last. */
const TREND_ALERT_COUNT = 1000

export async function measureLatency(bench: Bench): Promise<Measurement[]> {
  const measurements: Measurement[] = []
  for (const system of ['millrace-heap', 'kafka-streams-rocksdb'] as const) {
    const { alerts } = await runLiveLoad(bench, system, 0)
    const delays = alerts.map(({ sentAt, readAt }) => readAt - sentAt)
    measurements.push(
      ...createPercentileMeasurements(`Produce to committed read at 10,000 records/s, ${system}`, delays),
    )
    const [first, last] = [delays.slice(0, TREND_ALERT_COUNT), delays.slice(-TREND_ALERT_COUNT)]
    const medians = [first, last].map((part) => Math.round(computePercentile(part, 50)))
    console.error(`  ${system}: p50 of the first and the last second, in ms: ${medians.join(' and ')}`)
  }
  return measurements
}

export async function measureRuleLatency(bench: Bench): Promise<Measurement[]> {
  const { alerts, rules } = await runLiveLoad(bench, 'millrace-heap', RULE_INTERVAL_MS)
  // The last rules may not have been applied to any reading.
  const delays = rules.slice(0, -2).map((rule) => {
    const stale = alerts.filter(({ threshold }) => threshold < rule.threshold).map(({ sentAt }) => sentAt)
    const fresh = alerts.filter(({ threshold }) => threshold >= rule.threshold).map(({ readAt }) => readAt)
    return { applied: Math.max(rule.sentAt, ...stale) - rule.sentAt, read: Math.min(...fresh) - rule.sentAt }
  })
  return [
    ...createPercentileMeasurements(
      'Rule sent to the last reading sent that an older rule judged',
      delays.map(({ applied }) => applied),
    ),
    ...createPercentileMeasurements(
      'Rule sent to committed read of the first alert under it',
      delays.map(({ read }) => read),
    ),
  ]
}

/** Runs the alert job under a steady load, and returns the alerts and rules that were sent after the warm-up. */
async function runLiveLoad(bench: Bench, system: SystemName, ruleIntervalMs: number): Promise<LiveLog> {
  const input = await bench.createEmptyInput(createDataset(0))
  // A JVM falls behind the feed while it compiles, and must have caught up before it is measured.
  const warmUpMs = bench.options.warmUp * 1000 * (isJvm(system) ? MAX_WARM_UP_FACTOR : 1)
  const durationMs = warmUpMs + Math.max(bench.scaleCount(MEASUREMENT_DURATION_MS), 1000)
  return Trial.run(bench, { system, spec: { job: 'alerts', untuned: true }, input }, async (trial) => {
    const { output, rules } = trial.settings
    await bench.append(input, 1000)
    await trial.start()
    await trial.drain()
    const request = {
      input: input.topic,
      output,
      partitions: PARTITION_COUNT,
      rules,
      millis: durationMs,
      ruleEvery: ruleIntervalMs,
    }
    const log = await bench.driver.request('live', request)
    if (new Set(log.alerts.map(({ sentAt }) => sentAt)).size !== durationMs)
      throw trial.createError('repeated an alert')
    const isMeasured = ({ sentAt }: { sentAt: number }): boolean => sentAt >= warmUpMs
    return { alerts: log.alerts.filter(isMeasured), rules: log.rules.filter(isMeasured) }
  })
}

function createPercentileMeasurements(measure: string, delays: number[]): Measurement[] {
  return [50, 99].map((rank) => ({
    measure: `${measure}, p${rank}`,
    value: computePercentile(delays, rank),
    unit: 'ms',
  }))
}
