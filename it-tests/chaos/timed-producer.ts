import { setTimeout as sleep } from 'node:timers/promises'
import kafkajs, { type Kafka, type Message, type Producer, type Transaction } from 'kafkajs'
import pLimit from 'p-limit'
import { readCommitted, createUniqueName, waitFor } from '../support/index.ts'
import type { SeededRandom } from './seeded-random.ts'
import type { TimedRecord } from './offline-results.ts'

const TICK_MS = 500
const ACTIVE_TICK_RANGE = [2, 8] as const
const SILENT_TICK_RANGE = [12, 28] as const
const PRODUCT_COUNT = 12
const CUSTOMERS_PER_PARTITION = 4
/** Timestamps trail the clock by this much, so that heartbeats close all windows at once and are never in the future. */
const CLOCK_LAG_MS = 60_000
const REQUEST_TIMEOUT_MS = 120_000

/** An intermittent partition alternates between a few seconds of records and silence for longer than `idleTimeout`. */
export const PARTITION_ACTIVITY = {
  orders: ['busy', 'busy', 'intermittent', 'intermittent'],
  payments: ['intermittent', 'intermittent', 'empty'],
} as const

type TimedTopic = keyof typeof PARTITION_ACTIVITY

interface PartitionSchedule {
  topic: TimedTopic
  partition: number
  isActive: boolean
  /** Until `isActive` changes. */
  remainingTicks: number
}

/**
 * Writes the orders and payments. All records of a tick have one timestamp, and a tick starts only when the broker has
 * acknowledged the previous one. So no record trails its source, however long a fault blocks this producer.
 */
export class TimedProducer {
  private readonly kafka: Kafka
  private readonly producer: Producer
  private readonly schedules: PartitionSchedule[]
  /** Keeps the start and the end of a transaction between ticks. */
  private readonly runExclusively = pLimit(1)
  private transaction: { sender: Transaction; partition: number } | undefined
  private phase: 'records' | 'heartbeats' | 'stopped' = 'records'
  private lastId = 0
  private loop: Promise<void> | undefined

  constructor(
    private readonly name: string,
    private readonly brokers: string,
    private readonly random: SeededRandom,
  ) {
    this.kafka = new kafkajs.Kafka({
      brokers: brokers.split(','),
      logLevel: kafkajs.logLevel.NOTHING,
      connectionTimeout: 10_000,
      requestTimeout: REQUEST_TIMEOUT_MS,
      retry: { retries: 10, maxRetryTime: 500 },
    })
    this.producer = this.createProducer()
    this.schedules = (['orders', 'payments'] as const).flatMap((topic) =>
      PARTITION_ACTIVITY[topic].map((activity, partition) => ({
        topic,
        partition,
        isActive: activity !== 'empty',
        remainingTicks: activity === 'intermittent' ? random.between(...ACTIVE_TICK_RANGE) : Infinity,
      })),
    )
  }

  start(): void {
    this.loop = this.runLoop()
  }

  /** From now on only partition 0 of each topic gets records, so the last windows close only if the others go idle. */
  async switchToHeartbeats(): Promise<void> {
    await this.runExclusively(() => (this.phase = 'heartbeats'))
  }

  /** Writes the records of one busy partition of the orders in a single transaction, while the others go on. */
  async holdTransaction(partition: number, durationMs: number, outcome: 'commit' | 'abort'): Promise<void> {
    const producer = this.createProducer(createUniqueName('upstream'))
    try {
      await producer.connect()
      const sender = await producer.transaction()
      await this.runExclusively(() => (this.transaction = { sender, partition }))
      await sleep(durationMs)
      await this.runExclusively(() => {
        this.transaction = undefined
        return sender[outcome]()
      })
    } finally {
      await producer.disconnect()
    }
    // Kafka 4.4.0 would skip the marker if a broker restarted before writing it, and nothing would repair this producer's.
    const { lastId } = this
    const isMarkerWritten = async (): Promise<boolean> =>
      (await readCommitted(`${this.name}-orders`, { brokers: this.brokers })).some(
        (record) => record.partition === partition && JSON.parse(record.value!).id > lastId,
      )
    await waitFor(isMarkerWritten, { what: `the transaction marker in partition ${partition} of the orders` })
  }

  async stop(): Promise<void> {
    this.phase = 'stopped'
    await this.loop
    await this.producer.disconnect()
  }

  private createProducer(transactionalId?: string): Producer {
    const createPartitioner = kafkajs.Partitioners.DefaultPartitioner
    return this.kafka.producer({ transactionalId, createPartitioner, allowAutoTopicCreation: false })
  }

  private async runLoop(): Promise<void> {
    while (this.phase !== 'stopped') await Promise.all([this.runExclusively(() => this.writeTick()), sleep(TICK_MS)])
  }

  private async writeTick(): Promise<void> {
    const now = Date.now()
    const batches = new Map<Producer | Transaction, { topic: string; messages: Message[] }[]>()
    for (const schedule of this.schedules) {
      const { topic, partition } = schedule
      const records = this.phase === 'records' ? this.createRecords(schedule, now - CLOCK_LAG_MS) : []
      if (this.phase === 'heartbeats' && partition === 0) {
        records.push({ id: ++this.lastId, ts: now, customer: '', product: null, amount: 0 })
      }
      if (records.length === 0) continue
      const isInTransaction = topic === 'orders' && partition === this.transaction?.partition
      const messages = records.map((record) => ({ partition, value: JSON.stringify(record) }))
      batches
        .getOrInsert(isInTransaction ? this.transaction!.sender : this.producer, [])
        .push({ topic: `${this.name}-${topic}`, messages })
    }
    for (const [sender, topicMessages] of batches) await this.sendUntilAcknowledged(sender, topicMessages)
  }

  private createRecords(schedule: PartitionSchedule, ts: number): TimedRecord[] {
    const { random } = this
    if (schedule.remainingTicks-- === 0) {
      schedule.isActive = !schedule.isActive
      const [minTicks, maxTicks] = schedule.isActive ? ACTIVE_TICK_RANGE : SILENT_TICK_RANGE
      schedule.remainingTicks = random.between(minTicks, maxTicks)
    }
    return Array.from({ length: schedule.isActive ? random.between(2, 6) : 0 }, () => ({
      id: ++this.lastId,
      ts,
      customer: `customer-${schedule.partition}-${random.between(1, CUSTOMERS_PER_PARTITION)}`,
      product: random.between(1, PRODUCT_COUNT),
      amount: random.between(1, 1000),
    }))
  }

  /** A retry may repeat records. The checker reads the input from the topic, and so expects the repeats. */
  private async sendUntilAcknowledged(
    sender: Producer | Transaction,
    topicMessages: { topic: string; messages: Message[] }[],
  ): Promise<void> {
    while (this.phase !== 'stopped') {
      try {
        await this.producer.connect()
        await sender.sendBatch({ topicMessages })
        return
      } catch {
        await sleep(TICK_MS)
      }
    }
  }
}
