import { afterEach } from '@jest/globals'
import { kafkaCommitLog, type KafkaSettings } from 'millrace/kafka'
import type { CommitLog, OutputChunk } from '../../../core/spi/commit-log.ts'
import type { Sink } from '../../../core/spi/sink.ts'
import type { Source } from '../../../core/spi/source.ts'
import { getKafkaBrokers, createUniqueName, waitFor } from '../../support/index.ts'

export { createErrorMatcher } from '../../../connectors/io/test-support/harness.ts'

// Replaces the runtime, so that a test can stop between any two calls to a connector.

export interface Setup {
  brokers?: string
  kafka?: KafkaSettings
  jobName?: string
  unit?: string
  transactionTimeout?: number
  subtaskIndex?: number
  parallelism?: number
  restored?: SavedState
  feedsBroadcast?: boolean
}

export type SavedState = Record<string, any[]>

const stopCallbacks: (() => void)[] = []

export function stopConnectors(): void {
  for (const stop of stopCallbacks.splice(0)) stop()
}

export function stopConnectorsAfterEach(): void {
  afterEach(stopConnectors)
}

export const range = (count: number, from = 0): number[] => Array.from({ length: count }, (_, index) => from + index)

export const sorted = (values: string[]): string[] => values.toSorted()

export function createContext(setup: Setup) {
  const { brokers = getKafkaBrokers(), restored } = setup
  const stopController = new AbortController()
  const saved: SavedState = structuredClone(restored ?? {})
  const list = (name: string) => ({
    get: () => saved[name] ?? [],
    update: (values: unknown[]) => (saved[name] = structuredClone(values)),
  })
  const recorded = { warnings: [] as string[], chunks: [] as OutputChunk[], counts: {} as Record<string, number> }
  const ignore = (): void => {}
  const context: any = {
    jobName: createUniqueName('job'),
    operatorId: 'operator',
    subtaskIndex: 0,
    parallelism: 1,
    transactionTimeout: 60_000,
    ...setup,
    isRestored: restored !== undefined,
    state: { offsets: list('offsets'), partitions: list('partitions') },
    settings: { kafka: { brokers: brokers.split(','), ...setup.kafka } },
    log: { debug: ignore, info: ignore, warn: (_: object, message: string) => recorded.warnings.push(message) },
    signal: stopController.signal,
    transaction: { send: (chunk: OutputChunk) => recorded.chunks.push(chunk) },
    counter: (name: string) => ({ inc: (by = 1) => (recorded.counts[name] = (recorded.counts[name] ?? 0) + by) }),
    reportDeadLetter: () => context.counter('dead_letters').inc(),
    requestCheckpoint: ignore,
    fail: ignore,
  }
  const crash = (): void => stopController.abort()
  stopCallbacks.push(crash)
  return { context, saved, crash, ...recorded }
}

export async function openSource<T>(source: Source<T, any>, setup: Setup = {}) {
  const { context, saved, ...recorded } = createContext(setup)
  const values: T[] = []
  const partitions = new Map<
    string,
    { caughtUp: boolean; lag?: number; lead?: number; paused: boolean; isFinished: boolean }
  >()
  const hooks = { onEmit(_value: T): void {} }
  const status: { error?: unknown; isFinished: boolean } = { isFinished: false }
  let isAwake = true
  context.wake = () => (isAwake = true)
  context.fail = (error: unknown) => (status.error ??= error)
  context.addPartition = (name: string) => {
    const emit = (value: T): void => {
      values.push(value)
      hooks.onEmit(value)
    }
    const partition = {
      emit,
      caughtUp: false,
      paused: false,
      isFinished: false,
      finish: () => (partition.isFinished = true),
    }
    partitions.set(name, partition)
    return partition
  }
  const reader = await source.open(context)
  let checkpointId = 0

  /** Polls only when it was woken, as the runtime does. */
  async function readUntil(isDone: () => unknown, maxRecords = 100): Promise<T[]> {
    for (;;) {
      if (status.error) throw status.error
      if (status.isFinished || isDone()) return values
      if (!isAwake) await waitFor(() => isAwake || status.error || isDone(), { what: String(isDone) })
      else {
        isAwake = false
        const result = reader.poll(maxRecords)
        isAwake ||= result === 'more'
        status.isFinished = result === 'finished'
      }
    }
  }

  return {
    ...recorded,
    context,
    reader,
    values,
    partitions,
    hooks,
    readUntil,
    read: (count: number) => readUntil(() => values.length >= count, 1),
    readBacklog: () => readUntil(() => reader.hasReadBacklog!()),
    readToEnd: () => readUntil(() => false),
    async checkpoint(): Promise<SavedState> {
      await reader.snapshotState!(++checkpointId)
      await reader.checkpointCommitted!(checkpointId)
      return structuredClone(saved)
    },
  }
}

export async function openLog(setup: Setup = {}) {
  const { context, ...recorded } = createContext(setup)
  const log: CommitLog = await kafkaCommitLog.open(context)
  return {
    ...recorded,
    log,
    jobName: context.jobName as string,
    /** Takes the chunks, writes them and waits for their acknowledgement. */
    write: (chunks: OutputChunk[]) => Promise.all(chunks.splice(0).map((chunk) => log.write(chunk))),
    async commit(marker: string, chunks: OutputChunk[] = []): Promise<void> {
      await this.write(chunks)
      await log.commit(marker, Promise.resolve())
    },
  }
}

/** Opens a commit log and acquires its transactional id. */
export async function acquireLog(setup: Setup = {}) {
  const opened = await openLog(setup)
  return { ...opened, marker: await opened.log.recover() }
}

export async function openSink<T>(sink: Sink<T>, setup: Setup = {}) {
  const { context, ...recorded } = createContext(setup)
  const writer = await sink.open(context)
  return {
    ...recorded,
    writer,
    /** Returns the chunks that have not been written to a commit log yet. */
    send: async (records: readonly T[]): Promise<OutputChunk[]> => {
      for (const record of records) writer.write(record, undefined)
      await writer.flush!()
      return recorded.chunks
    },
  }
}

/** Writes the records through the sink, and commits them. */
export async function writeAndCommit<T>(sink: Sink<T>, records: readonly T[], setup: Setup = {}): Promise<void> {
  const { send, writer } = await openSink(sink, setup)
  const chunks = await send(records)
  await writer.snapshotState!(1)
  if (sink.commitLog) await (await acquireLog(setup)).commit('1', chunks)
}
