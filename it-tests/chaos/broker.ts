import { setTimeout as sleep } from 'node:timers/promises'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import type { Direction, FaultAction } from '../support/fault-proxy.ts'
import { setClientQuota } from '../support/index.ts'

export type LinkFault = (direction: Direction, brokerId: number) => FaultAction | Promise<FaultAction>

/** Two replicas would move every leader to one broker at the first restart, and never leave a partition leaderless. */
const UNREPLICATED = {
  'default.replication.factor': 1,
  'offsets.topic.replication.factor': 1,
  'transaction.state.log.replication.factor': 1,
}

/** Kafka behind fault proxies, for jobs that run side by side. A job is told from others by its client id. */
export class Broker {
  /** By client id. */
  private readonly faults = new Map<string, LinkFault>()
  private readonly uses: Promise<void>[] = []
  private restarting: Promise<void> = Promise.resolve()

  private constructor(readonly kafka: KafkaCluster) {
    for (const [index, proxy] of kafka.proxies.entries()) {
      const clientIds = new Map<number, string>()
      proxy.intercept((chunk, direction, connection) => {
        if (!clientIds.has(connection)) clientIds.set(connection, clientIdOf(chunk))
        return this.faults.get(clientIds.get(connection)!)?.(direction, index + 1) ?? 'pass'
      })
    }
  }

  static async start(brokers = 2): Promise<Broker> {
    const layout = brokers < 3 ? { controllers: 1, config: UNREPLICATED } : {}
    return new Broker(await startKafka({ brokers, proxied: true, ...layout }))
  }

  async injectLinkFault(clientId: string, millis: number, fault: LinkFault): Promise<void> {
    this.faults.set(clientId, fault)
    await sleep(millis)
    this.faults.delete(clientId)
  }

  /** Runs `work` while the client's fetches and writes are each limited to `bytesPerSecond` on each broker. */
  async withQuota(clientId: string, bytesPerSecond: number, work: () => Promise<void>): Promise<void> {
    const setQuota = (rate: number | null): Promise<void> => {
      const quota = { consumer_byte_rate: rate, producer_byte_rate: rate }
      return this.whileUp(() => setClientQuota(clientId, quota, { brokers: this.kafka.directBrokers }))
    }
    await setQuota(bytesPerSecond)
    await work()
    await setQuota(null)
  }

  /** Kills a broker and starts it again. Every job feels that. */
  restart(id: number): Promise<void> {
    const turn = Promise.allSettled([this.restarting, ...this.uses.splice(0)])
    return (this.restarting = turn.then(() => this.kafka.restart(id)))
  }

  /** Runs `work` between restarts. */
  whileUp<T>(work: () => Promise<T>): Promise<T> {
    const use = this.restarting.then(work)
    this.uses.push(use.then(() => {}).catch(() => {}))
    return use
  }
}

/** A request starts with its size, API key, API version and correlation id. */
function clientIdOf(request: Buffer): string {
  return request.toString('utf8', 14, 14 + request.readInt16BE(12))
}
