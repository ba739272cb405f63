import pLimit from 'p-limit'
import type { CheckpointParticipant } from '../../core/spi/connector.ts'
import type { DeadLetterQueue, FailedRecord } from '../../core/spi/dead-letters.ts'
import type { SinkContext, SinkWriter } from '../../core/spi/sink.ts'
import type { Source } from '../../core/spi/source.ts'
import { getErrorMessage, hasCode, MillraceError } from '../../core/util/errors.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { Emit, OperatorContext } from '../operators/operator.ts'
import { getOriginSource, removeOriginSource } from '../operators/origin.ts'
import { AsyncFunctionError } from '../operators/stateless.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import type { FailureReport } from '../task/protocol.ts'
import type { DeadLetterServices } from './dead-letter-services.ts'
import { canReachSeveralTasks, getOwnerSubtask, type FailureRelay, type RelayedFailure } from './failure-relay.ts'
import { type FailureSite, isReplicatedSite, isTableRelay, listUpstreamSources } from './failure-sites.ts'
import type { RollbackMode } from './rollback-mode.ts'

const MAX_REASON_LENGTH = 1000
const WARNING_INTERVAL_MS = 10_000

interface PendingFailure {
  readonly source: PlanNode
  readonly record: FailedRecord
  readonly report: FailureReport
  /** False if another subtask has the same failure, and writes its dead letter. */
  readonly isOwn: boolean
}

/** Sends the records that fail on one subtask to the dead-letter queues of their sources. */
export class DeadLetterRouter implements CheckpointParticipant, DeadLetterServices {
  relay: FailureRelay | undefined
  private readonly fansOutBySource = new Map<PlanNode, boolean>()
  /** By source. Each is opened at its first failed record. */
  private readonly writers = new Map<PlanNode, SinkWriter<FailedRecord>>()
  private readonly sourceContexts = new Map<PlanNode, OperatorContext>()
  private readonly counters: [siteName: string, getCount: () => number][] = []
  private readonly pending: PendingFailure[] = []
  private readonly mutex = pLimit(1)
  private unwrittenCount = 0
  private nextWarningTime = -Infinity

  /** See `CoordinatorApi.reportFailures` for `reportFailures`. */
  constructor(
    private readonly reportFailures: (reports: readonly FailureReport[]) => Promise<boolean[]>,
    readonly rollbackMode: RollbackMode,
  ) {}

  /** Whether `flush` must be awaited before the next barrier. */
  get hasFailures(): boolean {
    return this.unwrittenCount > 0
  }

  addSource(source: PlanNode, context: OperatorContext): void {
    this.sourceContexts.set(source, context)
  }

  /** Whether a record from `partition` of `source` could be taken for one of another source. */
  isSharedPartition(source: PlanNode, partition: string): boolean {
    return this.sourceContexts.keys().some((other) => other !== source && getQueue(other)?.hasPartition(partition))
  }

  /** `getCount` returns how many records the site has processed. Several sites may have one name. */
  addRecordCounter(siteName: string, getCount: () => number): void {
    this.counters.push([siteName, getCount])
  }

  countRecords(siteName: string): number {
    return this.counters.reduce((sum, [name, getCount]) => sum + (name === siteName ? getCount() : 0), 0)
  }

  /** Returns a function that counts the calls of `write`, and accepts the records on which it throws. */
  wrapPartitioner(site: FailureSite, cursor: Cursor, write: Emit): Emit {
    let recordCount = 0
    this.addRecordCounter(site.name, () => recordCount)
    return (value) => {
      recordCount++
      try {
        write(value)
      } catch (error) {
        this.addFailure(site, cursor, error)
      }
    }
  }

  /** Accepts the current record of `cursor`, on which `site` threw `error`, or else fails the job and throws. */
  addFailure(site: FailureSite, cursor: Cursor, error: unknown): void {
    if (cursor.isWrapped(error) || !isCausedByRecord(error)) throw cursor.wrapOperatorError(site.name, error)
    const source = findSource(site, cursor)
    if (typeof source === 'string') {
      throw cursor.wrapOperatorError(site.name, error, `The record cannot be dead-lettered, since ${source}`)
    }
    const { partition, origin, position } = cursor
    const reason = getErrorMessage(error).slice(0, MAX_REASON_LENGTH)
    this.unwrittenCount++
    this.rollbackMode.onFailure()
    this.pending.push({
      source,
      record: { partition, position, operatorId: site.name, reason },
      report: {
        recordId: `${getQueue(source)!.destination} ${removeOriginSource(origin)} ${position}`,
        position: `${origin} ${position}`,
        operatorName: site.name,
        reason,
      },
      isOwn: this.sourceContexts.get(source)!.subtaskIndex === 0 || !isReplicatedSite(site, source),
    })
  }

  addRelayedFailure({ sourceName, record, report }: RelayedFailure): boolean {
    const source = this.sourceContexts.keys().find((node) => node.name === sourceName && getQueue(node))
    if (source === undefined) return false
    this.unwrittenCount++
    this.pending.push({ source, record, report: { ...report, isRelayed: true }, isOwn: true })
    return true
  }

  /** Resolves when the failures so far are written. The chains of a subtask may call it concurrently. */
  flush(): Promise<void> {
    return this.mutex(async () => {
      const failures = this.pending.splice(0)
      if (failures.length === 0) return
      const isFirst = await this.reportFailures(failures.map(({ report }) => report))
      const letters = failures.filter(
        (failure, index) => failure.isOwn && isFirst[index] && !this.relayToOwner(failure),
      )
      for (const [source, group] of Map.groupBy(letters, (letter) => letter.source)) await this.write(source, group)
      this.unwrittenCount -= failures.length
    })
  }

  async snapshotState(checkpointId: number): Promise<void> {
    this.rollbackMode.onCheckpoint()
    for (const writer of this.writers.values()) await writer.snapshotState?.(checkpointId)
  }

  async checkpointCommitted(checkpointId: number): Promise<void> {
    for (const writer of this.writers.values()) await writer.checkpointCommitted?.(checkpointId)
  }

  /** Call after the subtask's signal has aborted. */
  async close(): Promise<void> {
    for (const writer of this.writers.values()) await writer.close?.()
  }

  /** Returns false if this subtask must write the dead letter. */
  private relayToOwner({ source, record, report }: PendingFailure): boolean {
    if (!this.relay || report.isRelayed || !this.fansOutBySource.getOrInsertComputed(source, canReachSeveralTasks))
      return false
    const { subtaskIndex, parallelism } = this.sourceContexts.get(source)!
    const owner = getOwnerSubtask(source, report.recordId, parallelism)
    return owner !== subtaskIndex && this.relay(owner, { sourceName: source.name, record, report })
  }

  private async write(source: PlanNode, failures: readonly PendingFailure[]): Promise<void> {
    const context = this.sourceContexts.get(source)!
    const queue = getQueue(source)!
    context.signal.throwIfAborted()
    const writer = this.writers.get(source) ?? (await queue.open({ ...context, ownsKey: () => true } as SinkContext))
    this.writers.set(source, writer)
    for (const { record } of failures) writer.write(record, undefined)
    await writer.flush?.()
    const { destination } = queue
    for (const { report } of failures) {
      const { position, reason, operatorName: operator } = report
      context.reportDeadLetter({ position, reason, destination, operator })
    }
    if (performance.now() < this.nextWarningTime) return
    this.nextWarningTime = performance.now() + WARNING_INTERVAL_MS
    const { operatorName, position, reason } = failures[0]!.report
    context.log.warn(
      { operator: operatorName },
      `'${operatorName}' failed on the record at ${position}, which goes to '${destination}': ${reason}`,
    )
  }
}

/** Other errors of the runtime, such as a full disk or an outage, would fail any record. */
function isCausedByRecord(error: unknown): boolean {
  if (!(error instanceof MillraceError)) return true
  if (error instanceof AsyncFunctionError) return false
  return hasCode(error, 'HANDLER_FAILED', 'BAD_RECORD', 'BAD_KEY', 'UNSTORABLE_VALUE', 'OUTPUT_REFUSED', 'INVALID_JOB')
}

function getQueue({ connector }: PlanNode): DeadLetterQueue | undefined {
  return (connector as Source<unknown>).deadLetterQueue
}

/** Returns the source of the current record, or why it has none that can take a dead letter. */
function findSource(site: FailureSite, { origin, partition }: Cursor): PlanNode | string {
  if (origin === '') return 'a timer or a window emitted it, and it has no source record'
  if (site.edges.some(({ to }) => isTableRelay(to))) return 'a table has already applied it'
  const sourceName = getOriginSource(origin)
  const isOwner = (source: PlanNode): boolean =>
    (sourceName ?? source.name) === source.name && getQueue(source)?.hasPartition(partition) === true
  return listUpstreamSources(site).find(isOwner) ?? 'its source has no deadLetterTopic'
}
