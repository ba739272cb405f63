import { setMaxListeners } from 'node:events'
import { MillraceError } from '../../../core/util/errors.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import type { ConnectorSettings } from '../../../core/spi/settings.ts'
import { Backoff } from '../../../core/util/backoff.ts'
import { createMetadataRequest, Metadata } from './apis/cluster.ts'
import { Connection } from './connection.ts'
import { KafkaErrorCode, hasKafkaCode, isRetriable } from './errors.ts'
import { resolveClientSettings, formatAddress, type Address, type ClientSettings } from './settings.ts'
import type { Api, RequestOf, ResponseOf } from './wire.ts'

const BOOTSTRAP_TIMEOUT_MS = 8000
/** After this long without a metadata response, the other brokers are asked too. */
const METADATA_HEDGE_DELAY_MS = 1000
const BROKERS_ONLY_REQUEST = createMetadataRequest([], false)

export interface ClusterContext {
  readonly settings: ConnectorSettings
  readonly log: Logger
  /** Closes the cluster's connections, and ends every wait and retry. */
  readonly signal: AbortSignal
}

export interface SendOptions {
  /**
   * Selects a separate connection. A broker responds in order on each, so a request that it may delay needs its own.
   */
  readonly connectionName?: string
  /** How long the broker may delay the response. It is added to the request timeout. */
  readonly maxWaitMs?: number
}

/**
 * The connections of one client to the brokers of one cluster. The `send…` methods do not retry: wrap them in `retry`.
 */
export class Cluster {
  readonly log: Logger
  readonly signal: AbortSignal
  readonly settings: ClientSettings
  private readonly closeController = new AbortController()
  private readonly connections = new Map<string, Connection>()
  private readonly nodes = new Map<number, Address>()
  private preferredAddress: Address | undefined
  private nextCandidateIndex = 0
  private readonly closeOnAbort = (): void => this.close(this.context.signal.reason)

  /** Connects on first use. `Cluster.connect` also checks that the settings work. */
  constructor(private readonly context: ClusterContext) {
    context.signal.throwIfAborted()
    this.settings = resolveClientSettings(context.settings)
    this.log = context.log
    this.signal = this.closeController.signal
    setMaxListeners(0, this.signal, context.signal)
    context.signal.addEventListener('abort', this.closeOnAbort)
  }

  /** Connects, then runs `start`. If either fails, nothing is left open. */
  static async connect<T>(context: ClusterContext, start: (cluster: Cluster) => T | Promise<T>): Promise<T> {
    const cluster = new Cluster(context)
    try {
      await cluster.bootstrap()
      return await start(cluster)
    } catch (error) {
      cluster.close()
      throw error
    }
  }

  /**
   * Runs `work` at shutdown, when `context.signal` may be aborted, on new connections. Times out after 2 s, and never
   * rejects.
   */
  static async runAtShutdown(context: ClusterContext, work: (cluster: Cluster) => Promise<unknown>): Promise<void> {
    const cluster = new Cluster({ settings: context.settings, log: context.log, signal: AbortSignal.timeout(2000) })
    await work(cluster).catch((error: unknown) =>
      context.log.debug({ err: error }, 'A request to Kafka failed during shutdown'),
    )
    cluster.close()
  }

  /** Returns a client of the same brokers that has its own connections, and closes with this one. */
  fork(): Cluster {
    const cluster = new Cluster({ settings: this.context.settings, log: this.log, signal: this.signal })
    for (const [node, address] of this.nodes) cluster.nodes.set(node, address)
    cluster.preferredAddress = this.preferredAddress
    return cluster
  }

  /** The number of live brokers in the last metadata response. */
  get brokerCount(): number {
    return this.nodes.size
  }

  /** Repeats `attempt` until it succeeds, fails with a fatal error, or the cluster is closed. */
  async retry<T>(attempt: () => Promise<T>): Promise<T> {
    const backoff = new Backoff(this, 'Kafka')
    for (;;) {
      try {
        return await attempt()
      } catch (error) {
        // The previous transaction takes a millisecond or two to complete, and output is waiting.
        await backoff.waitBeforeRetry(
          error,
          hasKafkaCode(error, KafkaErrorCode.CONCURRENT_TRANSACTIONS) ? 1 : undefined,
        )
      }
    }
  }

  async sendTo<Request, Response>(
    broker: number | Address,
    api: Api<Request, Response>,
    request: NoInfer<Request>,
    { connectionName = '', maxWaitMs }: SendOptions = {},
  ): Promise<Response> {
    this.signal.throwIfAborted()
    const address = typeof broker === 'number' ? this.nodes.get(broker) : broker
    if (!address) throw new MillraceError('UNREACHABLE', `Broker ${broker as number} is not running`)
    const key = `${formatAddress(address)} ${connectionName}`
    let connection = this.connections.get(key)
    if (!connection || connection.failure) {
      this.connections.set(key, (connection = new Connection(address, this.settings)))
    }
    return connection.send(api, request, maxWaitMs)
  }

  /** Uses the same broker until a request to it fails. */
  async sendToAny<Request, Response>(api: Api<Request, Response>, request: NoInfer<Request>): Promise<Response> {
    const candidates = [...this.nodes.values(), ...this.settings.brokers]
    const address = (this.preferredAddress ??= candidates[this.nextCandidateIndex++ % candidates.length]!)
    try {
      return await this.sendTo(address, api, request)
    } catch (error) {
      if (this.preferredAddress === address) this.preferredAddress = undefined
      throw error
    }
  }

  /** For requests that, in a ZooKeeper cluster, only the controller serves. A KRaft cluster names any broker. */
  async sendToController<Request, Response>(api: Api<Request, Response>, request: NoInfer<Request>): Promise<Response> {
    const { controller } = await this.fetchMetadata(BROKERS_ONLY_REQUEST)
    if (controller < 0) throw new MillraceError('UNREACHABLE', 'The cluster has no active controller')
    return this.sendTo(controller, api, request)
  }

  /** Also updates the broker addresses. */
  async fetchMetadata(request: RequestOf<typeof Metadata>): Promise<ResponseOf<typeof Metadata>> {
    const first = this.sendToAny(Metadata, request)
    const slowAddress = this.preferredAddress && formatAddress(this.preferredAddress)
    const hedged = Promise.withResolvers<ResponseOf<typeof Metadata>>()
    const timer = setTimeout(() => {
      const others = [...this.nodes.values()].filter((address) => formatAddress(address) !== slowAddress)
      // If these fail too, the first request decides.
      this.fetchMetadataFromAny(others, request).then(hedged.resolve, () => {})
    }, METADATA_HEDGE_DELAY_MS)
    return this.updateBrokers(await Promise.race([first, hedged.promise]).finally(() => clearTimeout(timer)))
  }

  close(reason?: unknown): void {
    this.context.signal.removeEventListener('abort', this.closeOnAbort)
    this.closeController.abort(reason)
    for (const connection of this.connections.values()) connection.close()
  }

  private updateBrokers(response: ResponseOf<typeof Metadata>): ResponseOf<typeof Metadata> {
    if (response.brokers.length === 0) throw new MillraceError('UNREACHABLE', 'The cluster has no running broker')
    this.nodes.clear()
    for (const { node, host, port } of response.brokers) this.nodes.set(node, { host, port })
    return response
  }

  /** Unlike later requests, times out after `BOOTSTRAP_TIMEOUT_MS`, since the settings may be wrong. */
  private async bootstrap(): Promise<void> {
    const brokers = this.settings.brokers.map(formatAddress).join(',')
    let lastErrorMessage = 'no response'
    const onTimeout = (): void => {
      const remedy = 'Check --brokers, and whether the listener needs TLS or SASL'
      this.close(new MillraceError('UNREACHABLE', `Cannot reach Kafka at ${brokers} (${lastErrorMessage}). ${remedy}`))
    }
    const timer = setTimeout(onTimeout, BOOTSTRAP_TIMEOUT_MS)
    const probeBrokers = async (addresses: Address[], errorPrefix: string): Promise<void> => {
      const response = await this.fetchMetadataFromAny(addresses, BROKERS_ONLY_REQUEST).catch(
        (error: MillraceError) => {
          if (!this.signal.aborted) lastErrorMessage = errorPrefix + error.message
          throw error
        },
      )
      this.updateBrokers(response)
    }
    await this.retry(async () => {
      await probeBrokers(this.settings.brokers, '')
      await probeBrokers([...this.nodes.values()], 'the bootstrap broker responds, but not at its advertised address, ')
    }).finally(() => clearTimeout(timer))
  }

  /** Sends to all `addresses` concurrently, so that an unavailable broker adds no latency. */
  private async fetchMetadataFromAny(
    addresses: Address[],
    request: RequestOf<typeof Metadata>,
  ): Promise<ResponseOf<typeof Metadata>> {
    const attempts = addresses.map(async (address) => ({
      address,
      response: await this.sendTo(address, Metadata, request),
    }))
    const first = await Promise.any(attempts).catch(({ errors }: AggregateError) => {
      throw errors.find((error) => !isRetriable(error)) ?? errors[0]
    })
    this.preferredAddress = first.address
    return first.response
  }
}
