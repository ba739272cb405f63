import { createRequire } from 'node:module'
import type { Socket } from 'node:net'

// The parts of kafkajs 2.2.4 that are used but not in its public interface. Loading these alone halves start-up.

export interface QueuedRequest {
  entry: {
    correlationId: number
    resolve(response: { payload: Buffer }): void
    reject(error: unknown): void
  }
  expectResponse: true
  sendRequest(): void
}

export interface RequestQueue {
  pending: unknown[]
  push(request: QueuedRequest): void
  fulfillRequest(response: { correlationId: number; payload: Buffer; size: number }): void
  scheduleCheckPendingRequests(): void
}

export interface KafkajsConnection {
  socket?: Socket
  requestQueue: RequestQueue
  connect(): Promise<void>
  disconnect(): Promise<void>
  authenticate(): Promise<void>
  isAuthenticated(): boolean
  setVersions(versions: Record<number, { maxVersion: number }>): void
  setSupportAuthenticationProtocol(supported: boolean): void
  nextCorrelationId(): number
  /** Only its SASL exchange goes through this. */
  send(request: object): Promise<{ authBytes?: Buffer }>
  processData(chunk: Buffer): void
  rejectRequests(error: unknown): void
}

const require = createRequire(import.meta.url)

export const { errorCodes } = require('kafkajs/src/protocol/error.js') as {
  errorCodes: { code: number; type: string; retriable: boolean; message: string }[]
}

/** Millrace reports failures itself, and what kafkajs logs may hold credentials. */
const silentLogger = { namespace: (): object => silentLogger, debug() {}, info() {}, warn() {}, error() {} }

export function createKafkajsConnection(options: object): KafkajsConnection {
  const Connection = require('kafkajs/src/network/connection.js') as new (options: object) => KafkajsConnection
  // kafkajs's own request timeout check runs ten times a second, so it is disabled.
  const connection = new Connection({ ...options, logger: silentLogger, enforceRequestTimeout: false })
  const queue = connection.requestQueue
  const schedule = queue.scheduleCheckPendingRequests.bind(queue)
  // With no pending request, kafkajs would repeatedly set a timer with a negative delay.
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) schedule()
  }
  return connection
}
