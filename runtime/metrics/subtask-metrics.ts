import type { OperatorChain } from '../task/operator-chain.ts'
import type { InputChain } from '../task/input-chain.ts'
import type { OperatorInstance } from '../task/operator-instance.ts'
import type { MetricsRequest, OperatorMetrics, PartitionMetrics } from '../task/protocol.ts'
import type { SourceChain } from '../task/source-chain.ts'

/** Returns the metrics of the operators of `chain`, in topological order. */
export function getChainMetrics(chain: OperatorChain, request: MetricsRequest): OperatorMetrics[] {
  return chain.operators.map((instance) => getOperatorMetrics(instance, chain, request))
}

function getOperatorMetrics(
  { node, records, metrics }: OperatorInstance,
  chain: OperatorChain,
  { includesStatistics }: MetricsRequest,
): OperatorMetrics {
  const isSource = node.kind === 'source'
  const inputChain = isSource || node.isChained ? undefined : (chain as InputChain)
  return {
    name: node.name,
    records,
    counters: metrics.readCounters(),
    gauges: metrics.readGauges(),
    statistics: includesStatistics ? metrics.collectStatistics() : [],
    deadLetters: [...metrics.recentDeadLetters],
    ...chain.profiler.getTimes(node),
    watermark: chain.progress.watermark,
    watermarkHolder: node.usesTimers ? inputChain?.inputProgress.holder : undefined,
    watermarkStall: inputChain?.watermarkMonitor?.stall,
    partitions: isSource ? listPartitionMetrics(chain as SourceChain) : [],
  }
}

function listPartitionMetrics({ partitions, lagProbe }: SourceChain): PartitionMetrics[] {
  const measurement = lagProbe?.measurement
  return partitions.map(({ name, lag, caughtUp, paused }) => {
    if (!measurement) return { name, lag, caughtUp, paused }
    const measured = measurement.lags.get(name)
    if (typeof measured === 'number') return { name, lag: measured, caughtUp: measured === 0, paused }
    return { name, lag: undefined, caughtUp: false, paused, error: measured?.message ?? measurement.error }
  })
}
