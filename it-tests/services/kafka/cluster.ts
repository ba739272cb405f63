import { randomBytes } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { startFaultProxy, type FaultProxy } from '../../support/fault-proxy.ts'
import { withAdmin } from '../../support/topics.ts'
import { runCommand } from '../command.ts'
import { getKafkaClassPath } from '../install/jars.ts'
import { findProgram } from '../install/programs.ts'
import { FAST_START_JVM_FLAGS, WARN_LOG_LEVEL_FLAG } from '../jvm.ts'
import { findFreePort, LOOPBACK } from '../ports.ts'
import { waitForAllStarted, ServerProcess, stopAll, type Stoppable } from '../server-process.ts'
import { formatProperties, getMetadataProperties, getNodeProperties, TEST_TUNING, type Properties } from './config.ts'
import { setUpSecurity, type KafkaSecurity } from './security.ts'
import { startZooKeeper } from './zookeeper.ts'

export interface KafkaOptions {
  /** The number of brokers. Default 1. */
  brokers?: number
  /** How many of the brokers, from the first, are also controllers. More than half of these must be up. Default: all. */
  controllers?: number
  /** Keeps the metadata in ZooKeeper, which needs a `version` before 4. */
  zooKeeper?: boolean
  version?: string
  /** Adds TLS and SASL listeners, and ACLs. For a single broker. */
  security?: boolean
  /** Puts a fault proxy in front of each broker, and advertises it. */
  proxied?: boolean
  /** Kafka's own thread counts and the optimising compiler, for benchmarks. */
  fullSpeed?: boolean
  /** Puts broker `id` in the rack `rack-ID`, and lets consumers fetch from the replica in their own rack. */
  racks?: boolean
  /** Broker properties, over the defaults. */
  config?: Properties
}

export interface KafkaCluster extends Stoppable {
  /** `host:port,…`, through the proxies if there are any. */
  brokers: string
  /** `host:port,…` of listeners that no proxy is in front of. */
  directBrokers: string
  /** The proxy of broker `id` is at index `id - 1`. */
  proxies: FaultProxy[]
  security: KafkaSecurity | undefined
  /** Broker ids count from 1. The default signal is SIGKILL. */
  kill(id: number, signal?: NodeJS.Signals): Promise<void>
  restart(id: number): Promise<void>
  /** Suspends the process with SIGSTOP. The controller fences it after `broker.session.timeout.ms`. */
  pause(id: number): void
  resume(id: number): void
}

interface Broker extends Stoppable {
  server: ServerProcess
  address: string
  directAddress: string
  proxy: FaultProxy | undefined
  security: KafkaSecurity | undefined
}

interface ClusterPlan {
  id: string
  brokerCount: number
  controllerPorts: number[]
  zooKeeperAddress: string | undefined
  java: [string, ...string[]]
}

const RACK_AWARE_SELECTOR = 'org.apache.kafka.common.replica.RackAwareReplicaSelector'
const FULL_SPEED_JVM_FLAGS = ['-Xms1g', '-Xmx2g', '-XX:+UseG1GC', '-XX:MaxGCPauseMillis=20']

/** Starts Apache Kafka as local processes. */
export async function startKafka(options: KafkaOptions = {}): Promise<KafkaCluster> {
  const jvm = options.fullSpeed ? FULL_SPEED_JVM_FLAGS : FAST_START_JVM_FLAGS
  const java: ClusterPlan['java'] = [
    await findProgram('java'),
    ...jvm,
    WARN_LOG_LEVEL_FLAG,
    '-cp',
    await getKafkaClassPath(options.version),
  ]
  const { brokers: brokerCount = 1, controllers = options.zooKeeper ? 0 : brokerCount } = options
  const zooKeeper = options.zooKeeper ? await startZooKeeper(java) : undefined
  const plan: ClusterPlan = {
    id: `A${randomBytes(16).toString('base64url').slice(1)}`,
    brokerCount,
    controllerPorts: await Promise.all(Array.from({ length: controllers }, findFreePort)),
    zooKeeperAddress: zooKeeper?.address,
    java,
  }
  const starting = Array.from({ length: brokerCount }, (_, index) => startBroker(index + 1, plan, options))
  const brokers = await waitForAllStarted(starting).catch(async (error: unknown) => {
    await zooKeeper?.stop()
    throw error
  })
  return {
    brokers: brokers.map(({ address }) => address).join(),
    directBrokers: brokers.map(({ directAddress }) => directAddress).join(),
    proxies: brokers.flatMap(({ proxy }) => proxy ?? []),
    security: brokers[0]!.security,
    kill: (id, signal) => brokers[id - 1]!.server.kill(signal),
    restart: (id) => brokers[id - 1]!.server.restart(),
    pause: (id) => void process.kill(brokers[id - 1]!.server.pid!, 'SIGSTOP'),
    resume: (id) => void process.kill(brokers[id - 1]!.server.pid!, 'SIGCONT'),
    stop: () => stopAll(zooKeeper ? [...brokers, zooKeeper] : brokers),
  }
}

async function startBroker(id: number, plan: ClusterPlan, options: KafkaOptions): Promise<Broker> {
  const server = new ServerProcess('kafka')
  const [port, directPort] = [await findFreePort(), await findFreePort()]
  const proxy = options.proxied ? await startFaultProxy(port) : undefined
  const security = options.security ? await setUpSecurity(server.directory) : undefined
  const listeners = [
    { name: 'client', protocol: 'PLAINTEXT', port, advertisedPort: proxy?.port },
    { name: 'direct', protocol: 'PLAINTEXT', port: directPort },
    ...(security?.listeners ?? []),
  ]
  const properties = {
    ...getNodeProperties(plan.brokerCount, listeners, plan.controllerPorts[id - 1]),
    ...getMetadataProperties(id, plan.controllerPorts, plan.zooKeeperAddress),
    ...(options.fullSpeed ? {} : TEST_TUNING),
    ...security?.properties,
    ...(options.racks && { 'broker.rack': `rack-${id}`, 'replica.selector.class': RACK_AWARE_SELECTOR }),
    ...options.config,
  }
  await writeFile(join(server.directory, 'server.properties'), formatProperties(properties))

  const [java, ...flags] = plan.java
  const format = ['kafka.tools.StorageTool', 'format', '-t', plan.id, '-c', 'server.properties']
  if (!options.zooKeeper) {
    await runCommand(java, [...flags, ...format, ...(security?.formatArgs ?? [])], { cwd: server.directory })
  }

  const directAddress = `${LOOPBACK}:${directPort}`
  await server.start([...plan.java, 'kafka.Kafka', 'server.properties'], async () => {
    const { brokers } = await withAdmin(directAddress, (admin) => admin.describeCluster(), { retries: 0 })
    return brokers.some(({ nodeId }) => nodeId === id)
  })
  return {
    server,
    address: proxy?.address ?? `${LOOPBACK}:${port}`,
    directAddress,
    proxy,
    security: security?.access,
    stop: () => stopAll(proxy ? [server, proxy] : [server]),
  }
}
