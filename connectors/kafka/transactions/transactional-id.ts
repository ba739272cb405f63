import { MillraceError } from '../../../core/util/errors.ts'
import { AddPartitionsToTxn, DescribeTransactions, EndTxn, InitProducerId } from '../client/apis/transactions.ts'
import type { Cluster } from '../client/cluster.ts'
import { Coordinator } from '../client/coordinator.ts'
import { BrokerError, checkErrorCode, KafkaErrorCode, hasKafkaCode } from '../client/errors.ts'
import { groupByTopic, matchPartitions, requireEntry, type TopicPartition } from '../client/partitions.ts'
import type { ResponseOf } from '../client/wire.ts'

export interface Epoch {
  readonly producerId: number
  readonly epoch: number
}

export type TransactionStatus = ResponseOf<typeof DescribeTransactions>['transactions'][number]

const NO_EPOCH: Epoch = { producerId: -1, epoch: -1 }
/** The states that an epoch reaches only if its holder uses it. */
const ACTIVE_STATES = ['Ongoing', 'PrepareCommit', 'CompleteCommit']
const ABORTED_STATES = ['PrepareAbort', 'CompleteAbort']

/** The requests of a producer to the coordinator of one transactional id. */
export class TransactionalId {
  readonly coordinator: Coordinator

  constructor(
    private readonly cluster: Cluster,
    readonly name: string,
    private readonly timeoutMs: number,
  ) {
    this.coordinator = new Coordinator(cluster, 'transactional id', name)
  }

  /** Fences every earlier holder. When this returns, their last transaction is complete on all its partitions. */
  acquire(): Promise<Epoch> {
    return this.cluster.retry(() => this.initProducerId(NO_EPOCH))
  }

  /** Ends any open transaction and bumps the epoch. Returns `undefined` if a successor has the id. */
  async renew(currentEpoch: Epoch): Promise<Epoch | undefined> {
    let ownEpoch = currentEpoch
    try {
      return await this.cluster.retry(async () => {
        const status = await this.describeTransaction()
        if (status?.producerId === currentEpoch.producerId) {
          // To abort a transaction, as on a timeout, the coordinator bumps the epoch itself. A successor in that state
          // has not yet acquired the id, or has closed.
          if (status.epoch === currentEpoch.epoch + 1 && ABORTED_STATES.includes(status.state)) ownEpoch = status
          // The coordinator would abort the successor's transaction before it looked at the epoch, and Redpanda's does
          // not look at it at all.
          if (status.epoch !== ownEpoch.epoch && ACTIVE_STATES.includes(status.state)) return undefined
        }
        return this.initProducerId(ownEpoch)
      })
    } catch (error) {
      if (hasKafkaCode(error, KafkaErrorCode.PRODUCER_FENCED, KafkaErrorCode.INVALID_PRODUCER_EPOCH)) return undefined
      throw error
    }
  }

  /** Resolves, with the status, when the coordinator is not writing control batches for this id. */
  awaitCompletion(): Promise<TransactionStatus | undefined> {
    return this.cluster.retry(async () => {
      const status = await this.describeTransaction()
      if (!status?.state.startsWith('Prepare')) return status
      throw new BrokerError(KafkaErrorCode.CONCURRENT_TRANSACTIONS, `complete the transaction of '${this.name}'`)
    })
  }

  /** Does not retry, unlike the other methods. */
  addPartitions({ producerId, epoch }: Epoch, partitions: TopicPartition[]): Promise<void> {
    const topics = groupByTopic(partitions, ({ partition }) => partition)
    const request = { transactionalId: this.name, producerId, epoch, topics }
    return this.coordinator.send(AddPartitionsToTxn, request, (response) => {
      const failed = matchPartitions(partitions, response.topics).filter(({ error }) => error !== 0)
      const cause = failed.find(({ error }) => error !== KafkaErrorCode.OPERATION_NOT_ATTEMPTED) ?? failed[0]
      if (cause) checkErrorCode(cause.error, `write to the topic '${cause.topic}' in the transaction of '${this.name}'`)
    })
  }

  /**
   * Has the coordinator write a control batch to each of `partitions`. The epoch must not be used for output
   * afterwards. Rejects if one of the partitions does not exist.
   */
  async runEmptyTransaction(epoch: Epoch, partitions: TopicPartition[], commit: boolean): Promise<void> {
    const missing = await this.cluster.retry(() => {
      const adding = this.addPartitions(epoch, partitions)
      // Pipelined, so that a crash or a lost reply is unlikely to leave the transaction open. `end` confirms it.
      this.sendEnd(epoch, commit).catch(() => {})
      return adding.catch((error: unknown) => {
        if (hasKafkaCode(error, KafkaErrorCode.UNKNOWN_TOPIC_OR_PARTITION)) return error
        throw error
      })
    })
    if (missing) throw missing
    await this.end(epoch, commit)
  }

  /**
   * Commits or aborts, and returns the number of attempts. After more than one, a duplicate request may still be in
   * flight.
   */
  async end(epoch: Epoch, commit: boolean): Promise<number> {
    let attemptCount = 0
    await this.cluster.retry(() => {
      attemptCount++
      return this.sendEnd(epoch, commit)
    })
    return attemptCount
  }

  private sendEnd({ producerId, epoch }: Epoch, commit: boolean): Promise<void> {
    const request = { transactionalId: this.name, producerId, epoch, commit }
    const action = `${commit ? 'commit' : 'abort'} the transaction of '${this.name}'`
    return this.coordinator.send(EndTxn, request, ({ error }) => checkErrorCode(error, action))
  }

  private initProducerId({ producerId, epoch }: Epoch): Promise<Epoch> {
    const request = { transactionalId: this.name, timeout: this.timeoutMs, producerId, epoch }
    return this.coordinator.send(InitProducerId, request, (response) => {
      if (response.error === KafkaErrorCode.INVALID_TRANSACTION_TIMEOUT) {
        throw new MillraceError(
          'INVALID_OPTION',
          `A transaction timeout of ${this.timeoutMs} ms is over the broker's transaction.max.timeout.ms. ` +
            'Shorten the checkpoint interval and timeout, or raise that limit',
        )
      }
      checkErrorCode(response.error, `initialize the transactional id '${this.name}'`)
      return { producerId: response.producerId, epoch: response.epoch }
    })
  }

  private describeTransaction(): Promise<TransactionStatus | undefined> {
    return this.coordinator.send(DescribeTransactions, { transactionalIds: [this.name] }, ({ transactions }) => {
      const status = requireEntry(transactions[0], `the transactional id '${this.name}'`)
      if (status.error === KafkaErrorCode.TRANSACTIONAL_ID_NOT_FOUND) return undefined
      checkErrorCode(status.error, `describe the transactional id '${this.name}'`)
      return status
    })
  }
}
