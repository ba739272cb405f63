import type { CommitLogProvider } from '../../../core/spi/commit-log.ts'
import type { ConnectorSettings } from '../../../core/spi/settings.ts'
import { Cluster, type ClusterContext } from '../client/cluster.ts'
import { describeOwnBrokers, withOwnCluster } from '../client/own-cluster.ts'
import type { KafkaSettings } from '../client/settings.ts'
import { Topics } from '../client/topics.ts'
import { kafkaClusterServices } from '../cluster/services.ts'
import { kafkaCommitLog } from './commit-log.ts'

// A job has one Kafka transaction, so one cluster holds its exactly-once output, its dead letters, its late records,
// its marker topic and, with `--cluster`, its group and repartition topics.

/** Returns the commit log of a connector that writes to the cluster `kafka`, or without it to the job's. */
export function createCommitLogProvider(kafka: KafkaSettings | undefined): CommitLogProvider {
  const brokers = describeOwnBrokers(kafka)
  const user = kafka?.sasl && 'username' in kafka.sasl ? ` as the user '${kafka.sasl.username}'` : ''
  return {
    kind: kafkaCommitLog.kind,
    destination: (brokers ? `Kafka${brokers}` : "the job's Kafka cluster") + user,
    settings: kafka && { kafkaTransaction: kafka },
    open: (context) => kafkaCommitLog.open(withOwnCluster(context, kafka)),
    clusterServices: {
      openGroup: (context, sessionTimeoutMs) =>
        kafkaClusterServices.openGroup(withOwnCluster(context, kafka), sessionTimeoutMs),
      openRepartitionTopics: (context) => kafkaClusterServices.openRepartitionTopics(withOwnCluster(context, kafka)),
    },
  }
}

/** Returns `context` with the cluster of the job's transaction. Its settings must include those of the job's commit log. */
export function withTransactionCluster<Context extends { readonly settings: ConnectorSettings }>(
  context: Context,
): Context {
  return withOwnCluster(context, context.settings.kafkaTransaction)
}

/** Throws `NOT_FOUND` unless the cluster of the job's transaction has the topics `names`, or auto-creates them. */
export function requireTransactionTopics(names: string[], context: ClusterContext): Promise<void> {
  return Cluster.connect(withTransactionCluster(context), async (cluster) => {
    await new Topics(cluster).require(names, { autoCreate: true })
    cluster.close()
  })
}
