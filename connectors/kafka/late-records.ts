import { randomUUID } from 'node:crypto'
import { isMap, isSet, isUint8Array } from 'node:util/types'
import { operatorListState } from '../../core/api/state-descriptors.ts'
import type { LateRecord, LateRecordSinkFactory } from '../../core/spi/late-records.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import type { SinkContext, SinkWriter } from '../../core/spi/sink.ts'
import { Cluster } from './client/cluster.ts'
import { applyOwnCluster } from './client/own-cluster.ts'
import { parsePartitionName } from './client/partitions.ts'
import type { KafkaSettings } from './client/settings.ts'
import { ensureTopic, type TopicSettings } from './client/topic-creation.ts'
import { Topics } from './client/topics.ts'
import { createDeadLetterHeaders } from './dead-letter-headers.ts'
import type { OutputTarget } from './produce/producer.ts'
import { ANY_PARTITION, RecordListWriter } from './records/record-list.ts'
import { kafkaCommitLog } from './transactions/commit-log.ts'
import { getLateTopic } from './transactions/names.ts'
import { withTransactionCluster } from './transactions/transaction-cluster.ts'

const TOPIC_SETTINGS: TopicSettings = {
  required: { 'cleanup.policy': 'delete' },
  // A record may have grown since its source topic accepted it.
  preferred: { 'max.message.bytes': String(64 * 1024 * 1024) },
}
const TRANSACTION_TIMEOUT_MS = 60_000
const MAX_KEY_LENGTH = 1000
const RESOLVE_SETTINGS = Symbol.for('millrace.kafka.resolveLateRecordSettings')

type SettingsResolver = (jobSettings: ConnectorSettings) => ConnectorSettings

/** The late records of one checkpoint, in a job that does not commit in Kafka. */
interface StagedBatch {
  readonly version: 1
  /**
   * The task id in the transactional id that delivers it, whose marker is the `sequence` of the last delivered batch.
   * The property name is part of the checkpoint format.
   */
  readonly unit: string
  readonly sequence: number
  readonly recordLists: readonly Uint8Array[]
}

const state = { $staged: operatorListState<StagedBatch>() }

/**
 * Returns the factory of a sink that writes late records to the topic `millrace-JOB-late`, which it creates when the
 * first one comes. `kafka` is the own cluster of the connector that offers it.
 */
export function createLateRecordSinkFactory(kafka: KafkaSettings | undefined): LateRecordSinkFactory {
  return ({ jobName, commitLogKind }) => {
    const topic = getLateTopic(jobName)
    const joinsTransaction = commitLogKind === kafkaCommitLog.kind
    const resolveSettings: SettingsResolver = (settings) => {
      if (joinsTransaction) return withTransactionCluster({ settings }).settings
      // A source's own cluster may be read-only, so the job's is preferred.
      return (settings.kafka as KafkaSettings | undefined)?.brokers ? settings : applyOwnCluster(settings, kafka)
    }
    return {
      [RESOLVE_SETTINGS]: resolveSettings,
      description: `Kafka topic ${topic}`,
      state,
      async open(untypedContext) {
        const settings = resolveSettings(untypedContext.settings)
        const context = { ...(untypedContext as SinkContext<typeof state>), settings }
        const writer = new LateRecordWriter(topic, joinsTransaction, context)
        for (const batch of context.state.$staged.get()) await writer.deliver(batch)
        return writer
      },
    }
  }
}

/** For tools. Returns the settings with which the late-record sink `sink` connects, given the job's. */
export function resolveLateRecordSettings(sink: object | undefined, settings: ConnectorSettings): ConnectorSettings {
  return (sink as { [RESOLVE_SETTINGS]?: SettingsResolver } | undefined)?.[RESOLVE_SETTINGS]?.(settings) ?? settings
}

/**
 * Writes in the job's Kafka transaction if it has one. Otherwise it stages each checkpoint's records in that checkpoint,
 * and delivers them afterwards in a transaction of its own, so that a job with no late record needs no transactions.
 */
class LateRecordWriter implements SinkWriter<LateRecord> {
  private readonly list = new RecordListWriter()
  private readonly target: OutputTarget
  private readonly unit = `late-${randomUUID()}`
  private hasTopic = false
  private recordLists: Uint8Array[] = []
  private staged: StagedBatch | undefined

  constructor(
    topic: string,
    private readonly joinsTransaction: boolean,
    private readonly context: SinkContext<typeof state>,
  ) {
    this.target = { topic, compression: 'gzip' }
  }

  readonly write = ({ operatorId, key, value, timestamp, origin, reason }: LateRecord): void => {
    const partition = origin && parsePartitionName(origin.partition)
    const headers = createDeadLetterHeaders({
      origin: partition && { ...partition, offset: origin.position },
      operatorId,
      reason,
      eventTime: timestamp,
    })
    const json = JSON.stringify(value, toJsonValue) ?? null
    this.list.add(ANY_PARTITION, Date.now(), String(key).slice(0, MAX_KEY_LENGTH), json, Object.entries(headers))
  }

  async flush(): Promise<void> {
    if (this.list.size === 0) return
    await this.createTopic()
    const bytes = this.list.take()
    if (this.joinsTransaction) return this.context.transaction.send({ target: this.target, bytes })
    this.recordLists.push(bytes)
    this.context.requestCheckpoint()
  }

  snapshotState(sequence: number): void {
    const recordLists = this.recordLists.splice(0)
    this.staged = recordLists.length === 0 ? undefined : { version: 1, unit: this.unit, sequence, recordLists }
    this.context.state.$staged.update(this.staged ? [this.staged] : [])
  }

  async checkpointCommitted(): Promise<void> {
    if (this.staged) await this.deliver(this.staged)
  }

  /** Idempotent. */
  async deliver({ unit, sequence, recordLists }: StagedBatch): Promise<void> {
    const { jobName, settings, log, signal } = this.context
    const transactionTimeout = TRANSACTION_TIMEOUT_MS
    const commitLog = await kafkaCommitLog.open({ jobName, unit, settings, transactionTimeout, log, signal })
    try {
      if (Number(await commitLog.recover()) >= sequence) return
      await this.createTopic()
      await Promise.all(recordLists.map((bytes) => commitLog.write({ target: this.target, bytes })))
      await commitLog.commit(String(sequence), Promise.resolve())
    } finally {
      await commitLog.close()
    }
  }

  private async createTopic(): Promise<void> {
    if (this.hasTopic) return
    // Not `Cluster.connect`, which times out during an outage.
    const cluster = new Cluster(this.context)
    try {
      await ensureTopic(new Topics(cluster), this.target.topic, 1, TOPIC_SETTINGS)
    } finally {
      cluster.close()
    }
    this.hasTopic = true
  }
}

/** A replacer that keeps the storable values which JSON would lose or refuse. */
function toJsonValue(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const original = this[name]
  if (isUint8Array(original)) return Buffer.from(original).toString('base64')
  if (typeof value === 'bigint') return JSON.rawJSON(String(value))
  if (typeof value === 'number' && !Number.isFinite(value)) return String(value)
  return isMap(value) || isSet(value) ? [...value] : value
}
