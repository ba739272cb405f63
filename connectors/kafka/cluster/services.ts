import type { ClusterServices } from '../../../core/spi/cluster.ts'
import { Cluster } from '../client/cluster.ts'

const MIN_REQUEST_TIMEOUT_MS = 2000

/** Runs a cluster on Kafka's group coordinator and topics. The implementations load on first use. */
export const kafkaClusterServices: ClusterServices = {
  async openGroup(context, sessionTimeoutMs) {
    const { KafkaGroup } = await import('./group.ts')
    // A heartbeat on a dead connection must time out early enough for a retry within the session timeout.
    const requestTimeout = Math.max(sessionTimeoutMs / 3, MIN_REQUEST_TIMEOUT_MS)
    const settings = { kafka: { ...context.settings.kafka, requestTimeout } }
    return Cluster.connect({ ...context, settings }, (cluster) => new KafkaGroup(cluster, context, sessionTimeoutMs))
  },
  async openRepartitionTopics(context) {
    const { KafkaRepartitionTopics } = await import('./repartition-topics.ts')
    return Cluster.connect(context, (cluster) => new KafkaRepartitionTopics(cluster, context.jobName))
  },
}
