import type { RepartitionTopic, RepartitionTopics } from '../../core/spi/cluster.ts'
import type { TransactionOutput } from '../../core/spi/commit-log.ts'
import type { Source } from '../../core/spi/source.ts'
import type { Batch } from '../exchange/batch.ts'
import type { Transport, Channel, Deliver, Envelope } from '../exchange/network.ts'
import { resolveEventTime } from '../../core/api/event-time.ts'
import { NOT_STARTED, type Progress } from '../time/progress.ts'
import {
  RepartitionSource,
  getRepartitionSourceId,
  repartitionSourceState,
  type RepartitionSourceContext,
} from './repartition-source.ts'
import type { FailureRelay } from '../failures/failure-relay.ts'
import { encodeFailure, encodeMessages } from './message.ts'
import type { SourceDescription } from '../../core/graph/node.ts'
import type { PlanEdge, PlanOptions } from '../plan/execution-plan.ts'

export interface TaskSetup {
  readonly subtask: number
  readonly topics: readonly RepartitionTopic[]
  readonly isDraining: boolean
  /** Opens a connection, which closes with the context's signal. */
  readonly openTopics: (context: RepartitionSourceContext) => Promise<RepartitionTopics>
}

/** Both ends of an edge that goes through a repartition topic. */
interface Route {
  readonly topic: RepartitionTopic
  /** The index of the edge among those that the topic carries. */
  readonly input: number
  readonly isAwaited: boolean
  readonly topics: RepartitionTopics
  readonly transaction: TransactionOutput
  readonly source: RepartitionSource
  /** By receiver. */
  readonly sentProgress: Progress[]
}

/**
 * The transport of one cluster subtask, for one attempt. Records for a key or rebalance edge are written to a
 * repartition topic in the subtask's transaction. The records of other subtasks arrive through the repartition sources
 * that `planOptions` adds to the plan.
 */
export class Task implements Transport {
  /** The options for the execution plan of this task. */
  readonly planOptions: PlanOptions
  /** By edge index. Filled as the repartition sources open, which is before any record is sent. */
  private readonly routes = new Map<number, Route>()
  private deliver!: Deliver

  constructor(private readonly setup: TaskSetup) {
    this.planOptions = {
      clusterTask: {
        isDraining: setup.isDraining,
        describeRepartitionSource: (topicIndex, edges) => this.describeSource(setup.topics[topicIndex]!, edges),
      },
    }
  }

  readonly connect = (deliver: Deliver): Transport => {
    this.deliver = deliver
    return this
  }

  /** Barriers are not written to repartition topics, since each subtask checkpoints independently. */
  send(envelope: Envelope): void {
    const route = this.routes.get(envelope.channel.edge)
    if (!route) this.deliverLocally(envelope)
    else if (envelope.kind === 'credit') route.source.credit()
    else if (envelope.kind === 'batch') this.writeBatch(route, envelope.channel, envelope.batch)
  }

  /** The connections close when the subtask's signal is aborted. */
  close(): void {}

  private writeBatch(route: Route, channel: Channel, batch: Batch): void {
    const { topic, input, topics, transaction, sentProgress } = route
    const { sender, receiver } = channel
    encodeMessages({ input, sender, batch }, sentProgress[receiver] ?? NOT_STARTED, (bytes) =>
      transaction.send(topics.createChunk(topic, receiver, bytes)),
    )
    sentProgress[receiver] = batch.progress
    // The transaction has backpressure of its own.
    this.deliverLocally({ kind: 'credit', channel })
  }

  private describeSource(topic: RepartitionTopic, inputs: readonly PlanEdge[]): SourceDescription {
    const id = getRepartitionSourceId(topic)
    const connector: Source<never, typeof repartitionSourceState> = {
      open: (context) => this.openSource(topic, inputs, context),
    }
    return { kind: 'source', id, states: repartitionSourceState, connector, eventTime: resolveEventTime(undefined, id) }
  }

  private async openSource(
    topic: RepartitionTopic,
    inputs: readonly PlanEdge[],
    context: RepartitionSourceContext,
  ): Promise<RepartitionSource> {
    const { isDraining, openTopics: openQueues } = this.setup
    const topics = await openQueues(context)
    const awaited = new Set(inputs.filter(({ isAwaited }) => isAwaited))
    const source = await RepartitionSource.open(
      { topic, inputs, awaited, isDraining, deliver: this.deliverLocally },
      topics,
      context,
    )
    const { transaction } = context
    inputs.forEach(({ index, isAwaited }, input) =>
      this.routes.set(index, { topic, input, isAwaited, topics, transaction, source, sentProgress: [] }),
    )
    if (context.deadLetters) context.deadLetters.relay = this.relayFailure
    return source
  }

  /** The receiver cannot finish while it awaits an edge on which this subtask has not sent the end of input. */
  private readonly relayFailure: FailureRelay = (receiver, failure) => {
    const openRoutes = [...this.routes.values()].filter(
      ({ isAwaited, sentProgress }) => isAwaited && sentProgress[receiver]?.watermark !== Infinity,
    )
    const route = openRoutes.toSorted((a, b) => a.topic.position - b.topic.position).at(-1)
    route?.transaction.send(route.topics.createChunk(route.topic, receiver, encodeFailure(failure)))
    return route !== undefined
  }

  private readonly deliverLocally = (envelope: Envelope): void => this.deliver(this.setup.subtask, envelope)
}
