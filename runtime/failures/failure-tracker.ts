import { isDeepStrictEqual } from 'node:util'
import type { DeadLetterPolicy } from '../../core/api/error-policy.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { waitForTimeSlice } from '../task/flow/time-slice.ts'
import type { FailureReport } from '../task/protocol.ts'
import { EMPTY_HISTORY, type FailureHistory, type FailureRate } from './failure-history.ts'

/** The failure rate of an operator is checked each time that it has failed on this many more records. */
const FAILURES_PER_CHECK = 100
/** The rate is that of at least this many of the operator's latest records, or of all if it has had fewer. */
const MIN_WINDOW_RECORDS = 1000
const MAX_REMEMBERED_RECORDS = 65_536
const MAX_SAVED_RECORDS = 1000
const NO_FAILURES: FailureRate = { failureCount: 0, recordCount: 0 }

interface FailureCounts {
  total: number
  nextCheck: number
  /** The number of failures, and of records, before the current window. */
  windowStart: FailureRate
  /** The rate of earlier attempts, until the records of this one bring it below the limit. */
  restored: FailureRate
}

/**
 * Sees the failed records of all subtasks of one attempt. It limits their rate, and has a record that fails in several
 * places written once.
 */
export class FailureTracker {
  private readonly countsByOperator = new Map<string, FailureCounts>()
  /** By record id, the checkpoint that commits its dead letter. When it is full, it replaces `olderRecords`. */
  private newerRecords = new Map<string, number>()
  private olderRecords = new Map<string, number>()
  /** Those of the restored checkpoint, until its in-flight records are processed. */
  private readonly restoredRecordIds: Set<string>
  /** The ids claimed since the last checkpoint that had no in-flight records, oldest first. */
  private recentRecordIds: string[]
  /** It starts empty, since the first checkpoint of an attempt inherits no parts. */
  private savedHistory = EMPTY_HISTORY

  /** `countRecords` returns how many records an operator has processed on all subtasks. */
  constructor(
    private readonly policy: DeadLetterPolicy,
    restored: FailureHistory,
    private readonly countRecords: (operatorName: string) => Promise<number>,
  ) {
    for (const [operatorName, rate] of restored.rates) this.getCounts(operatorName).restored = rate
    this.restoredRecordIds = new Set(restored.recordIds)
    this.recentRecordIds = [...restored.recordIds]
  }

  /** See `CoordinatorApi.reportFailures`. */
  async addFailures(checkpointId: number, reports: readonly FailureReport[]): Promise<boolean[]> {
    const ownReports = reports.filter(({ isRelayed }) => !isRelayed)
    for (const group of Map.groupBy(ownReports, ({ operatorName }) => operatorName).values())
      await this.checkRate(group)
    return reports.map(({ recordId }) => this.claimRecord(recordId, checkpointId))
  }

  /** Call when the barrier has passed. Returns undefined if the history equals that of the last checkpoint. */
  async snapshot(checkpointId: number, hasInFlightRecords: boolean): Promise<FailureHistory | undefined> {
    const rates = new Map<string, FailureRate>()
    for (const [operatorName, counts] of this.countsByOperator) {
      const rate = addRates(measureWindow(counts, await this.countRecords(operatorName)), counts.restored)
      if (this.exceedsLimit(rate)) rates.set(operatorName, rate)
      else counts.restored = NO_FAILURES
    }
    const isCommitted = (recordId: string): boolean => this.getClaim(recordId) <= checkpointId
    if (!hasInFlightRecords) {
      this.recentRecordIds = this.recentRecordIds.filter((recordId) => !isCommitted(recordId))
      this.restoredRecordIds.clear()
    }
    this.recentRecordIds = this.recentRecordIds.slice(-MAX_SAVED_RECORDS)
    const history = { rates, recordIds: this.recentRecordIds.filter(isCommitted) }
    return isDeepStrictEqual(history, this.savedHistory) ? undefined : (this.savedHistory = history)
  }

  /** Returns the id of the checkpoint that commits the record's dead letter, or Infinity. */
  private getClaim(recordId: string): number {
    if (this.restoredRecordIds.has(recordId)) return 0
    return this.newerRecords.get(recordId) ?? this.olderRecords.get(recordId) ?? Infinity
  }

  /** A letter in a later checkpoint does not count, since a crash could lose it and keep this failure. */
  private claimRecord(recordId: string, checkpointId: number): boolean {
    if (this.getClaim(recordId) <= checkpointId) return false
    if (this.newerRecords.size === MAX_REMEMBERED_RECORDS) {
      this.olderRecords = this.newerRecords
      this.newerRecords = new Map()
    }
    this.newerRecords.set(recordId, checkpointId)
    this.recentRecordIds.push(recordId)
    return true
  }

  private getCounts(operatorName: string): FailureCounts {
    const initialCounts = { total: 0, nextCheck: FAILURES_PER_CHECK, windowStart: NO_FAILURES, restored: NO_FAILURES }
    return this.countsByOperator.getOrInsert(operatorName, initialCounts)
  }

  private exceedsLimit({ failureCount, recordCount }: FailureRate): boolean {
    const { maxFailureRate } = this.policy
    return maxFailureRate < 1 && failureCount > maxFailureRate * recordCount
  }

  /**
   * The failing subtask may be ahead of the others, whose records would lower the rate. So while the rate exceeds the
   * limit, this waits until they process no more.
   */
  private async countSettledRecords(operatorName: string, counts: FailureCounts): Promise<number> {
    for (let previousCount = -1; ; await waitForTimeSlice()) {
      const recordCount = await this.countRecords(operatorName)
      if (recordCount === previousCount || !this.exceedsLimit(measureWindow(counts, recordCount))) return recordCount
      previousCount = recordCount
    }
  }

  /** `reports` are those of one operator. */
  private async checkRate(reports: readonly FailureReport[]): Promise<void> {
    const { maxFailureRate } = this.policy
    const { operatorName, position, reason } = reports.at(-1)!
    const counts = this.getCounts(operatorName)
    counts.total += reports.length
    if (counts.total + counts.restored.failureCount <= counts.nextCheck || maxFailureRate === 1) return
    counts.nextCheck = counts.total + FAILURES_PER_CHECK
    const recordCount = await this.countSettledRecords(operatorName, counts)
    // The restored failures use up the allowance, but do not count against a job that has been corrected since.
    const rate = measureWindow(counts, recordCount)
    if (this.exceedsLimit(rate)) {
      const { failureCount, recordCount: windowSize } = addRates(rate, counts.restored)
      throw new MillraceError(
        'LIMIT_EXCEEDED',
        `'${operatorName}' failed on ${failureCount} of its last ${windowSize} records, most recently on the one at ` +
          `${position}: ${reason}. That exceeds maxFailureRate (${maxFailureRate}), so the job stops. Correct the job, ` +
          "or raise defineJob's maxFailureRate",
      )
    }
    if (recordCount - counts.windowStart.recordCount < MIN_WINDOW_RECORDS) return
    counts.windowStart = { failureCount: counts.total, recordCount }
    counts.restored = NO_FAILURES
  }
}

/** `recordCount` is the operator's total in this attempt. */
function measureWindow({ total, windowStart }: FailureCounts, recordCount: number): FailureRate {
  const failureCount = total - windowStart.failureCount
  const windowSize = Math.max(recordCount - windowStart.recordCount, Math.min(recordCount, MIN_WINDOW_RECORDS))
  // Other subtasks may have reported failures since the records were counted.
  return { failureCount, recordCount: Math.max(windowSize, failureCount) }
}

function addRates(a: FailureRate, b: FailureRate): FailureRate {
  return { failureCount: a.failureCount + b.failureCount, recordCount: a.recordCount + b.recordCount }
}
