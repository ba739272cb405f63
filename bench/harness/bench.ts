import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { Redis } from 'ioredis'
import { startRedis, startServices, type Services } from '../../it-tests/services/index.ts'
import { getTableTopic, READING_PROTO, READING_SCHEMA, type Settings } from '../jobs/settings.ts'
import type { Dataset } from './dataset.ts'
import { Driver } from './driver.ts'

export interface BenchOptions {
  runs: number
  scale: number
  /** The duration of the warm-up, in seconds. */
  warmUp: number
  /** The duration of the measured part of a run, in seconds. */
  stretch: number
  parallelism?: number
  peerParallelism: number[]
  system?: string[]
}

export interface Input {
  topic: string
  dataset: Dataset
}

const REGISTERED_SCHEMAS: Partial<Record<Dataset['format'], object>> = {
  avro: { schema: JSON.stringify(READING_SCHEMA) },
  protobuf: { schemaType: 'PROTOBUF', schema: READING_PROTO },
}

export function createUniqueName(): string {
  return `bench-${randomUUID().slice(0, 8)}`
}

/** The resources that all trials share: the services, the driver and the current input topic. */
export class Bench {
  private currentInput: Input | undefined

  private constructor(
    readonly options: BenchOptions,
    readonly services: Services,
    readonly driver: Driver,
    readonly redis: Redis,
  ) {}

  static async start(options: BenchOptions, needsRegistry: boolean): Promise<Bench> {
    const only = needsRegistry ? undefined : (['KAFKA_BROKERS', 'REDIS_URL'] as const)
    const services: Services = await startServices<keyof Services['env']>({ only, fullSpeed: true })
    const driver = await Driver.start(services.env.KAFKA_BROKERS)
    return new Bench(options, services, driver, new Redis(services.env.REDIS_URL))
  }

  /** Calls `use` with a Bench that has a Redis server of its own, so that two trials' CPU times can be told apart. */
  async withOwnRedis<T>(use: (bench: Bench) => Promise<T>): Promise<T> {
    const server = await startRedis()
    const services = { ...this.services, env: { ...this.services.env, REDIS_URL: server.url } }
    const bench = new Bench(this.options, services, this.driver, new Redis(server.url))
    try {
      return await use(bench)
    } finally {
      bench.redis.disconnect()
      await server.stop()
    }
  }

  scaleCount(count: number): number {
    return Math.ceil(count * this.options.scale)
  }

  /** Returns a topic that contains `fullDataset`, scaled by `--scale`. Reuses the current topic if it is equal. */
  async loadInput(fullDataset: Dataset): Promise<Input> {
    const dataset = { ...fullDataset, records: this.scaleCount(fullDataset.records) }
    if (this.currentInput && isDeepStrictEqual(this.currentInput.dataset, dataset)) return this.currentInput
    const input = await this.createEmptyInput(dataset)
    await this.append(input, dataset.records)
    return input
  }

  /** Calls `use` with a further input topic that contains `dataset`, unscaled, and then deletes it. */
  async withSecondInput<T>(dataset: Dataset, use: (input: Input) => Promise<T>): Promise<T> {
    const input = { topic: createUniqueName(), dataset: { ...dataset, records: 0 } }
    await this.driver.request('create', { topic: input.topic, partitions: dataset.partitions })
    try {
      await this.append(input, dataset.records)
      return await use(input)
    } finally {
      await this.driver.request('delete', { naming: input.topic })
    }
  }

  /** Creates an empty input topic, and deletes the previous one to free its disk space. */
  async createEmptyInput(dataset: Dataset): Promise<Input> {
    await this.deleteInput()
    const topic = createUniqueName()
    await this.driver.request('create', { topic, partitions: dataset.partitions })
    const input = (this.currentInput = { topic, dataset: { ...dataset, records: 0, tableRecords: 0 } })
    if (dataset.tableRows > 0) {
      await this.driver.request('create', { topic: getTableTopic(topic), partitions: dataset.partitions })
      await this.appendTableRecords(input, dataset.tableRecords)
    }
    return input
  }

  /** Writes the next `count` records to the table that goes with `input`. */
  async appendTableRecords(input: Input, count: number): Promise<void> {
    const { tableRows: keys, tableRecords: from } = input.dataset
    const dataset = { ...input.dataset, format: 'customer', keys, spread: 'sequential' } as const
    input.dataset = { ...input.dataset, tableRecords: from + count }
    await this.driver.request('load', { topic: getTableTopic(input.topic), dataset, from, to: from + count })
  }

  /** Writes the next `count` records of the dataset to `input`. */
  async append(input: Input, count: number): Promise<void> {
    const from = input.dataset.records
    const schema = REGISTERED_SCHEMAS[input.dataset.format]
    const schemaId = schema && (await this.registerSchema(input.topic, schema))
    input.dataset = { ...input.dataset, records: from + count }
    await this.driver.request('load', { ...input, from, to: from + count, schemaId })
  }

  /** Deletes the topics and Redis keys of a job that has stopped. */
  async deleteJobData({ name, state }: Pick<Settings, 'name' | 'state'>): Promise<void> {
    await this.driver.request('delete', { naming: name })
    if (state !== 'redis') return
    // DEL frees the memory before it replies, so that CPU time is not attributed to the next trial.
    for await (const keys of this.redis.scanStream({ match: `*${name}*`, count: 1000 })) {
      if (keys.length > 0) await this.redis.del(keys)
    }
  }

  async stop(): Promise<void> {
    try {
      await this.deleteInput()
    } finally {
      this.redis.disconnect()
      await this.driver.stop()
      await this.services.stop()
    }
  }

  private async deleteInput(): Promise<void> {
    if (this.currentInput) await this.driver.request('delete', { naming: this.currentInput.topic })
    this.currentInput = undefined
  }

  private async registerSchema(topic: string, schema: object): Promise<number> {
    const response = await fetch(`${this.services.env.SCHEMA_REGISTRY_URL}/subjects/${topic}-value/versions`, {
      method: 'POST',
      headers: { 'content-type': 'application/vnd.schemaregistry.v1+json' },
      body: JSON.stringify(schema),
    })
    if (!response.ok) throw new Error(`Schema registration returned HTTP ${response.status}: ${await response.text()}`)
    return ((await response.json()) as { id: number }).id
  }
}
