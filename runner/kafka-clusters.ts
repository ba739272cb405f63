import { applyOwnCluster } from '../connectors/kafka/client/own-cluster.ts'
import { resolveLateRecordSettings } from '../connectors/kafka/late-records.ts'
import { getSourceOptions } from '../connectors/kafka/source/source.ts'
import { withTransactionCluster } from '../connectors/kafka/transactions/transaction-cluster.ts'
import type { ConnectorSettings } from '../core/spi/settings.ts'
import type { ExecutionPlan, PlanNode } from '../runtime/plan/execution-plan.ts'
import { isLateRecordSink } from '../runtime/plan/late-record-sinks.ts'

// Which cluster holds each of a job's topics. `settings` are those of the job, with a command's flags applied.

/** For the topics that the source `node` reads. */
export function getSourceSettings(settings: ConnectorSettings, node: PlanNode | undefined): ConnectorSettings {
  return applyOwnCluster(settings, node && getSourceOptions(node.connector!)?.kafka)
}

/** For dead-letter and repartition topics. */
export function getTransactionSettings(settings: ConnectorSettings, { commitLog }: ExecutionPlan): ConnectorSettings {
  return withTransactionCluster({ settings: { ...settings, ...commitLog?.settings } }).settings
}

/** For the topic of late records. */
export function getLateRecordSettings(
  settings: ConnectorSettings,
  { nodes, commitLog }: ExecutionPlan,
): ConnectorSettings {
  return resolveLateRecordSettings(nodes.find(isLateRecordSink)?.connector, { ...settings, ...commitLog?.settings })
}
