import { crc32 } from 'node:zlib'
import { createStagedSink } from '../../core/delivery/staged-sink.ts'
import { createValueEncoder } from '../../core/delivery/value-encoder.ts'
import { checkFormat } from '../../core/formats/check-format.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import { createUnwritableError } from '../../core/formats/unwritable.ts'
import type { Delivery, DestinationWriter, StagedBatch } from '../../core/spi/destination.ts'
import type { Format } from '../../core/spi/format.ts'
import type { Sink, SinkContext, TableChange } from '../../core/spi/sink.ts'
import type { Key } from '../../core/spi/state.ts'
import type { ByteWriter } from '../../core/util/bytes.ts'
import { getCapabilities } from '../../core/util/capabilities.ts'
import { checkOptionalFunctions, checkOptionNames, checkPositiveInteger } from '../../core/util/options.ts'
import { resolveRefusalOptions } from '../kafka/sink/refusal-options.ts'
import { HttpClient } from './client.ts'
import { ENDPOINT_OPTION_NAMES, resolveEndpoint, type Endpoint, type HttpEndpointOptions } from './endpoint.ts'
import { deliverRequest, splitIntoChunks } from './requests.ts'
import { RetryPolicy } from './retry.ts'

const DEFAULT_MAX_BACKLOG = 10_000
const MAX_CONCURRENCY = 1000
const JSON_CONTENT_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i
const LF = 0x0a

/** The options of {@link httpSink}. */
export interface HttpSinkOptions<T> extends HttpEndpointOptions {
  /** Encodes a record. `json()` and `text()` also set the `Content-Type`, unless `headers` has one. */
  format: Format<T>
  /** The most records in one request. Above 1, a JSON body is an array, and any other has a line for each. Default: 1. */
  batchSize?: number
  /** The most requests that a subtask has open, each for other keys. Default: 1. */
  concurrency?: number
  /** With `concurrency`, selects the key whose records stay in order. Default: the key of the nearest `keyBy`. */
  key?: (record: T) => Key
  /** The number of undelivered records at which a subtask applies backpressure. Default: 10,000. */
  maxBacklog?: number
}

interface Settings<T> extends Required<Pick<HttpSinkOptions<T>, 'format' | 'batchSize' | 'concurrency'>> {
  readonly key: HttpSinkOptions<T>['key']
  readonly endpoint: Endpoint
}

/**
 * POSTs records to a URL after their checkpoint has committed, in order for each key. A request may be repeated after a
 * crash or a lost response, with the same body and the same `Idempotency-Key` header.
 *
 * @example
 * alerts.sinkTo('webhook', httpSink({ url: process.env.WEBHOOK_URL!, format: json() }))
 */
export function httpSink<T>(options: HttpSinkOptions<T>): Sink<T> {
  const ownOptionNames = ['format', 'batchSize', 'concurrency', 'key', 'maxBacklog']
  checkOptionNames(options ?? {}, [...ENDPOINT_OPTION_NAMES, ...ownOptionNames], 'httpSink')
  const endpoint = resolveEndpoint(options ?? {}, 'httpSink')
  checkFormat(options.format, 'httpSink')
  checkOptionalFunctions(options, ['key'], 'httpSink')
  const batchSize = checkPositiveInteger(options.batchSize ?? 1, "httpSink's batchSize")
  const concurrency = checkPositiveInteger(options.concurrency ?? 1, "httpSink's concurrency", MAX_CONCURRENCY)
  const { format, key, maxBacklog = Math.max(DEFAULT_MAX_BACKLOG, 4 * batchSize * concurrency) } = options
  return createStagedSink<T>({
    description: `HTTP endpoint ${endpoint.url.origin}`,
    maxBacklog: checkPositiveInteger(maxBacklog, "httpSink's maxBacklog"),
    startsWithBacklog: true,
    ...resolveRefusalOptions(options, 'httpSink'),
    open: (context) => new HttpWriter({ format, batchSize, concurrency, key, endpoint }, context),
  })
}

/**
 * A record's label is `BATCH_SIZE:QUEUE`, where the queue follows from its key, and is empty if it has none. The labels
 * alone determine the requests, so that these stay the same when a job restarts with other options.
 */
class HttpWriter<T> implements DestinationWriter<T> {
  private readonly client: HttpClient
  private readonly retryPolicy: RetryPolicy
  private readonly encodeValue: (value: T, out: ByteWriter) => void
  private readonly contentType: string
  private readonly isJson: boolean
  private readonly keylessLabel: string
  private hasWarnedOfKeys = false

  constructor(
    private readonly settings: Settings<T>,
    private readonly context: SinkContext,
  ) {
    const { endpoint, format } = settings
    this.client = new HttpClient(endpoint, context.signal)
    this.retryPolicy = new RetryPolicy(endpoint, context.log)
    this.encodeValue = createValueEncoder(format, context.operatorId, context.log)
    this.contentType =
      endpoint.headers['content-type'] ?? getCapabilities(format).contentType ?? 'application/octet-stream'
    this.isJson = JSON_CONTENT_TYPE.test(this.contentType)
    this.keylessLabel = `${settings.batchSize}:`
  }

  encode(record: T, out: ByteWriter, streamKey: Key | undefined): string {
    const { batchSize, concurrency, key: selectKey } = this.settings
    const start = out.length
    this.encodeValue(record, out)
    if (batchSize > 1 && !this.isJson && out.view().includes(LF, start))
      throw createUnwritableError(
        'With batchSize, records are separated by line breaks, and this one contains a line break',
      )
    if (concurrency === 1) return this.keylessLabel
    const tableKey = this.context.isTableInput
      ? stringifyJson((record as TableChange<unknown, unknown>).key)
      : undefined
    const key = selectKey ? selectKey(record) : (tableKey ?? streamKey)
    return key === undefined ? this.keylessLabel : `${this.keylessLabel}${crc32(String(key)) % concurrency}`
  }

  async deliver(delivery: Delivery): Promise<void> {
    const { batch, signal } = delivery
    const batchSize = Number.parseInt(batch.getLabel(0))
    const send = (indexes: readonly number[]): ReturnType<RetryPolicy['send']> => {
      const body = batchSize === 1 ? batch.getBytes(indexes[0]!) : this.joinRecords(batch, indexes)
      const idempotencyKey = `${batch.writerId}-${batch.position + indexes[0]!}-${indexes.length}`
      const headers = { 'content-type': this.contentType, 'idempotency-key': idempotencyKey }
      return this.retryPolicy.send(() => this.client.post(body, headers), signal)
    }
    const deliverQueue = async (queue: number[]): Promise<void> => {
      for (const indexes of splitIntoChunks(queue, batchSize)) await deliverRequest(delivery, indexes, send)
    }
    const running = this.splitIntoQueues(batch).map(deliverQueue)
    // At a graceful stop, the responses that are still due must be recorded. A failure must not wait for other queues.
    await Promise.all(running).finally(() => (signal.aborted ? Promise.allSettled(running) : undefined))
  }

  close(): void {
    this.client.close()
  }

  /** A record with no key may share its key with any other, so its batch has a single queue. */
  private splitIntoQueues(batch: StagedBatch): number[][] {
    const indexes = Array.from({ length: batch.recordCount }, (_, index) => index)
    const queues = Map.groupBy(indexes, (index) => batch.getLabel(index))
    if (!queues.keys().some((label) => label.endsWith(':'))) return [...queues.values()]
    if (this.settings.concurrency > 1 && queues.size === 1 && !this.hasWarnedOfKeys) {
      this.hasWarnedOfKeys = true
      const message =
        'httpSink sends records that have no key one request at a time. Give it key to use its concurrency'
      this.context.log.warn({ operator: this.context.operatorId }, message)
    }
    return [indexes]
  }

  private joinRecords(batch: StagedBatch, indexes: readonly number[]): Buffer {
    const [opening, separator, closing] = (this.isJson ? ['[', ',', ']'] : ['', '\n', '\n']).map((text) =>
      Buffer.from(text),
    )
    const parts = indexes.flatMap((index, order) => [order === 0 ? opening! : separator!, batch.getBytes(index)])
    return Buffer.concat([...parts, closing!])
  }
}
