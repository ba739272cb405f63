import { LOOPBACK } from '../ports.ts'

export type Properties = Record<string, string | number | boolean>

export interface Listener {
  name: string
  protocol: string
  port: number
  /** The port that clients are told to use, if another. */
  advertisedPort?: number | undefined
}

/** Makes a broker small, and quick to rebalance, fail over and time transactions out. */
export const TEST_TUNING: Properties = {
  'num.network.threads': 2,
  'num.io.threads': 4,
  'background.threads': 4,
  'log.index.size.max.bytes': 1 << 20,
  'log.cleaner.dedupe.buffer.size': 8 << 20,
  'log.cleaner.backoff.ms': 500,
  'broker.heartbeat.interval.ms': 500,
  'broker.session.timeout.ms': 5000,
  'replica.lag.time.max.ms': 10_000,
  'transaction.abort.timed.out.transaction.cleanup.interval.ms': 500,
}

/** Where node `id` finds the cluster's metadata: in ZooKeeper, or else in the KRaft quorum. Node ids count from 1. */
export function getMetadataProperties(id: number, controllerPorts: number[], zooKeeperAddress?: string): Properties {
  if (zooKeeperAddress) return { 'broker.id': id, 'zookeeper.connect': zooKeeperAddress }
  return {
    'process.roles': id <= controllerPorts.length ? 'broker,controller' : 'broker',
    'node.id': id,
    'controller.quorum.voters': controllerPorts.map((port, index) => `${index + 1}@${LOOPBACK}:${port}`).join(),
    'controller.listener.names': 'CONTROLLER',
  }
}

/** One broker, which is also a KRaft controller if it has a `controllerPort`. */
export function getNodeProperties(brokerCount: number, listeners: Listener[], controllerPort?: number): Properties {
  const all = [...listeners, { name: 'controller', protocol: 'PLAINTEXT', port: controllerPort }]
  const address = (name: string, port: number): string => `${name.toUpperCase()}://${LOOPBACK}:${port}`
  const replicas = Math.min(brokerCount, 3)
  const inSync = Math.max(replicas - 1, 1)
  return {
    'inter.broker.listener.name': 'DIRECT',
    listeners: all.flatMap(({ name, port }) => (port === undefined ? [] : address(name, port))).join(),
    'advertised.listeners': listeners.map((each) => address(each.name, each.advertisedPort ?? each.port)).join(),
    'listener.security.protocol.map': all.map(({ name, protocol }) => `${name.toUpperCase()}:${protocol}`).join(),
    'log.dirs': 'data',
    // Records may carry timestamps from long ago.
    'log.retention.ms': -1,
    'default.replication.factor': replicas,
    'min.insync.replicas': inSync,
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': 3,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': inSync,
    'transaction.state.log.num.partitions': 3,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
  }
}

export function formatProperties(properties: Properties): string {
  return Object.entries(properties)
    .map(([name, value]) => `${name}=${value}\n`)
    .join('')
}
