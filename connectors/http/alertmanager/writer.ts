import { setTimeout as sleep } from 'node:timers/promises'
import pLimit from 'p-limit'
import type { Delivery, DestinationWriter } from '../../../core/spi/destination.ts'
import type { SinkContext } from '../../../core/spi/sink.ts'
import type { ByteWriter } from '../../../core/util/bytes.ts'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import type { Response } from '../client.ts'
import type { Endpoint } from '../endpoint.ts'
import { deliverRequest, splitIntoChunks } from '../requests.ts'
import { RetryPolicy } from '../retry.ts'
import type { AlertmanagerAlert, Notice } from './alert.ts'
import type { AlertmanagerApi } from './api.ts'
import type { FiringAlerts, Transition } from './firing-alerts.ts'

const MAX_ALERTS_PER_REQUEST = 256

/** Delivers the transitions of one subtask's alerts, and sends the firing ones again at an interval. */
export class AlertmanagerWriter implements DestinationWriter<AlertmanagerAlert> {
  private readonly retryPolicy: RetryPolicy
  /** The alerts that fire as of the last delivered record. Only these are sent again. */
  private readonly delivered: Map<string, Notice>
  /** Serializes the requests, so that an alert is never sent again after its resolution. */
  private readonly runExclusively = pLimit(1)

  constructor(
    private readonly api: AlertmanagerApi,
    private readonly firing: FiringAlerts,
    private readonly endpoint: Endpoint,
    private readonly context: SinkContext,
  ) {
    this.retryPolicy = new RetryPolicy(endpoint, context.log)
    this.delivered = new Map(firing.notices)
  }

  encode(alert: AlertmanagerAlert, out: ByteWriter): string {
    out.raw(Buffer.from(JSON.stringify(this.firing.apply(alert))))
    return ''
  }

  async deliver(delivery: Delivery): Promise<void> {
    const { batch, signal } = delivery
    const readTransition = (index: number): Transition => JSON.parse(batch.getBytes(index).toString()) as Transition
    const allIndexes = Array.from({ length: batch.recordCount }, (_, index) => index)
    for (const chunk of splitIntoChunks(allIndexes, MAX_ALERTS_PER_REQUEST)) {
      await deliverRequest(delivery, chunk, (indexes) => {
        const transitions = indexes.map(readTransition)
        return this.retryPolicy.send(() => this.runExclusively(() => this.postTransitions(transitions)), signal)
      })
    }
  }

  /** Ends when the subtask stops. */
  async resendPeriodically(intervalMs: number): Promise<void> {
    const { signal, log, operatorId } = this.context
    while (!signal.aborted) {
      await this.resendFiring().catch((error: unknown) => {
        const message = `Could not renew the firing alerts in Alertmanager. ${getErrorMessage(error)}`
        if (!signal.aborted) log.warn({ operator: operatorId, alertCount: this.delivered.size }, message)
      })
      await sleep(intervalMs, undefined, { signal, ref: false }).catch(() => {})
    }
  }

  close(): void {
    this.api.close()
  }

  private async postTransitions(transitions: readonly Transition[]): Promise<Response> {
    // Also if the request fails: the server may have applied it.
    for (const { id, isKeptAlive } of transitions) if (!isKeptAlive) this.delivered.delete(id)
    const response = await this.api.post(transitions.flatMap(({ notices }) => notices))
    if ([404, 405, 410].includes(response.status)) {
      const message = `${this.endpoint.url.origin} answered ${response.describe()}. Check that the url is Alertmanager's, with any route prefix`
      throw new MillraceError('NOT_FOUND', message)
    }
    for (const { id, notices, isKeptAlive } of response.status < 300 ? transitions : []) {
      // After a rescale, a subtask delivers the restored records of alerts that other subtasks own.
      if (isKeptAlive && this.context.ownsKey(id)) this.delivered.set(id, notices.at(-1)!)
      else this.delivered.delete(id)
    }
    return response
  }

  /** A chunk that the server refuses does not hold back the others. */
  private async resendFiring(): Promise<void> {
    let refusal: Response | undefined
    for (const ids of splitIntoChunks([...this.delivered.keys()], MAX_ALERTS_PER_REQUEST)) {
      this.context.signal.throwIfAborted()
      const response = await this.runExclusively(() => this.api.post(ids.flatMap((id) => this.delivered.get(id) ?? [])))
      if (response.status >= 300) refusal = response
    }
    if (refusal) throw new Error(`${this.endpoint.url.origin} answered ${refusal.describe()}`)
  }
}
