import { Worker, workerData, type MessagePort, type WorkerOptions } from 'node:worker_threads'
import { createBirpc, type BirpcReturn } from 'birpc'
import { getErrorMessage, MillraceError, type ErrorCode } from '../../core/util/errors.ts'
import type { JobParams } from '../../core/api/params.ts'
import type { LogLevel } from '../monitor/text-logger.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { CoordinatorApi } from '../../runtime/task/protocol.ts'

/** What a worker thread may call on the main one. */
export interface MainThreadApi extends CoordinatorApi {
  log(level: keyof Logger, fields: object, message: string): void
}

/** What a worker thread needs to load the job as the main thread did. */
export interface WorkerJob {
  readonly jobUrl: string
  readonly params: JobParams | undefined
  readonly logLevel: LogLevel
}

export interface WorkerSetup extends WorkerJob {
  readonly peers: readonly (MessagePort | undefined)[]
}

/** Creates an RPC endpoint on `port`, which serves the methods of `local` and returns a proxy for the remote ones. */
export function createRpc<Remote extends object, Local extends object>(
  port: MessagePort | Worker,
  local: Local,
): BirpcReturn<Remote, Local> {
  return createBirpc<Remote, Local>(local, {
    post: (message: unknown) => port.postMessage(mapDeep(message, serializeValue), []),
    on: (receive) => void port.on('message', (message) => receive(mapDeep(message, deserializeValue))),
    bind: 'functions',
    timeout: -1,
  })
}

/** Starts a worker with an RPC endpoint. If it exits, `onExit` is called, and then all calls to it reject. */
export function startThread<Remote extends object, Local extends object>(
  url: URL,
  options: WorkerOptions,
  local: Local,
  onExit: (error: MillraceError) => void,
): { remote: BirpcReturn<Remote, Local>; terminate: () => Promise<unknown> } {
  const worker = new Worker(url, options)
  const remote = createRpc<Remote, Local>(worker, local)
  const handleExit = (cause: unknown): void => {
    const error = new MillraceError('HANDLER_FAILED', `A worker thread stopped: ${getErrorMessage(cause)}`, { cause })
    onExit(error)
    remote.$close(error)
  }
  worker.on('error', handleExit).on('exit', (code) => handleExit(`it exited with code ${code}`))
  return { remote, terminate: () => worker.terminate() }
}

/** Returns this thread's `workerData`, with its Buffers restored. */
export function getWorkerData<Data>(): Data {
  return mapDeep(workerData, deserializeValue) as Data
}

// Structured cloning drops an error's code and turns a Buffer into a Uint8Array. These functions restore both.

interface SerializedError {
  readonly millraceError: Error
  readonly code: ErrorCode
}

function serializeValue(value: object): object | undefined {
  if (!(value instanceof Error)) return undefined
  const cause = value.cause instanceof Error ? toPlainError(value.cause) : undefined
  const error = Object.assign(toPlainError(value), cause && { cause })
  return value instanceof MillraceError ? ({ millraceError: error, code: value.code } satisfies SerializedError) : error
}

function deserializeValue(value: object): object | undefined {
  if (value instanceof Uint8Array) return Buffer.from(value.buffer, value.byteOffset, value.length)
  if (!('millraceError' in value)) return undefined
  const { millraceError, code } = value as SerializedError
  return new MillraceError(code, millraceError.message, { cause: millraceError.cause })
}

/** Copies only the message and stack, since other properties of a user's error may not be cloneable. */
function toPlainError({ message, stack }: Error): Error {
  return Object.assign(new Error(message), { stack })
}

function mapDeep(value: unknown, replace: (value: object) => object | undefined): unknown {
  if (typeof value !== 'object' || value === null) return value
  const replacement = replace(value)
  if (replacement) return replacement
  if (Array.isArray(value)) return value.map((element) => mapDeep(element, replace))
  if (Object.getPrototypeOf(value) !== Object.prototype) return value
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, mapDeep(field, replace)]))
}
