import { FindCoordinator } from './apis/cluster.ts'
import type { Cluster, SendOptions } from './cluster.ts'
import { BrokerError, checkErrorCode, KafkaErrorCode, hasKafkaCode } from './errors.ts'
import type { Address } from './settings.ts'
import type { Api } from './wire.ts'

const KEY_TYPES = { group: 0, 'transactional id': 1 }

/**
 * The default of `REPLICATION_SETTINGS`. With fewer brokers no coordinator is ever elected, and the error does not say
 * why.
 */
const DEFAULT_REPLICATION_FACTOR = 3
const REPLICATION_SETTINGS = {
  group: 'offsets.topic.replication.factor',
  'transactional id': 'transaction.state.log.replication.factor and transaction.state.log.min.isr',
}

/** Sends requests to the current coordinator of a consumer group or a transactional id. */
export class Coordinator {
  private address: Address | undefined

  constructor(
    readonly cluster: Cluster,
    private readonly kind: keyof typeof KEY_TYPES,
    readonly key: string,
  ) {}

  /**
   * Does not retry. `handleResponse` throws for errors in the response, which invalidates the cached coordinator
   * address.
   */
  async send<Request, Response, Result>(
    api: Api<Request, Response>,
    request: NoInfer<Request>,
    handleResponse: (response: Response) => Result,
    options?: SendOptions,
  ): Promise<Result> {
    try {
      this.address ??= await this.findCoordinator()
      return handleResponse(await this.cluster.sendTo(this.address, api, request, options))
    } catch (error) {
      if (!hasKafkaCode(error, KafkaErrorCode.CONCURRENT_TRANSACTIONS)) this.address = undefined
      throw this.addReplicationHint(error)
    }
  }

  private addReplicationHint(error: unknown): unknown {
    const { brokerCount } = this.cluster
    if (!hasKafkaCode(error, KafkaErrorCode.COORDINATOR_NOT_AVAILABLE) || brokerCount >= DEFAULT_REPLICATION_FACTOR)
      return error
    return new BrokerError(
      KafkaErrorCode.COORDINATOR_NOT_AVAILABLE,
      `serve the ${this.kind} '${this.key}'`,
      `If the cluster is meant to have fewer than ${DEFAULT_REPLICATION_FACTOR} brokers, set their ${REPLICATION_SETTINGS[this.kind]} to 1`,
    )
  }

  private async findCoordinator(): Promise<Address> {
    const { kind, key } = this
    const { error, host, port } = await this.cluster.sendToAny(FindCoordinator, { key, keyType: KEY_TYPES[kind] })
    checkErrorCode(error, `find the coordinator of the ${kind} '${key}'`)
    return { host, port }
  }
}
