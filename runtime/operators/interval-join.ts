import { Copier } from '../../state/codec/index.ts'
import type { IntervalJoinDescription } from '../../core/graph/node.ts'
import type { Key } from '../../core/spi/state.ts'
import type { Emit, OperatorContext } from './operator.ts'
import { getKeySlot, RecentRecords } from './recent-records.ts'
import { checkSynchronous } from './stateless.ts'
import { createLateRecordHandler } from '../time/late-records.ts'
import {
  defineTimedOperator,
  type TimedLogic,
  type TimedLogicContext,
} from '../time/provisional/provisional-operator.ts'
import type { ProvisionalResults } from '../time/provisional/provisional-results.ts'
import { getEventTime } from '../time/record-time.ts'
import { definitionStates, restoreDefinition } from '../time/saved-definition.ts'
import { createTimelineStates, type Timeline } from '../time/timeline.ts'
import type { OperatorDefinition } from './definition.ts'

const RECORDS_PER_PAGE = 64
/**
 * A record is short-lived if the watermark has advanced by this multiple of its remaining lifetime since the checkpoint
 * before the last. It then probably expires before the next checkpoint.
 */
const MIN_ADVANCE_PER_LIFETIME = 4

/** How an input whose unmatched records are emitted stores a record. */
type OuterRecord = [value: unknown, isMatched: boolean]

interface JoinInput {
  /** Holds `OuterRecord`s if `isOuter` is set, and otherwise the records themselves. */
  readonly records: Timeline<unknown>
  /** Short-lived records that are not in `records` yet. They are newer than all records of their key that are. */
  recentRecords: RecentRecords | undefined
  readonly copier: Copier
  readonly isLeft: boolean
  /** Whether its records that have no match are emitted. */
  readonly isOuter: boolean
  /** A record's matches have timestamps from `minOffsetMs` to `maxOffsetMs` after its own. */
  readonly minOffsetMs: number
  readonly maxOffsetMs: number
}

export function defineIntervalJoin(description: IntervalJoinDescription): OperatorDefinition {
  const { type, lowerBoundMs, upperBoundMs } = description
  // An unmatched record keeps its timestamp, and is emitted at the end of its interval.
  const unmatchedDelayMs = Math.max(0, type === 'inner' ? 0 : upperBoundMs, type === 'outer' ? -lowerBoundMs : 0)
  return defineTimedOperator({
    descriptors: { ...createTimelineStates('left'), ...createTimelineStates('right'), ...definitionStates },
    domain: 'event',
    latePolicy: description.latePolicy,
    // A result has the later timestamp of its pair, and a record exactly at the watermark is still joined.
    watermarkDelayMs: Math.ceil(unmatchedDelayMs) + 1,
    emitsOnTimer: type !== 'inner',
    createLogic: (logicContext) => new IntervalJoinLogic(logicContext, description),
  })
}

/**
 * On the heap backend, a short-lived record of an inner input waits in a ring buffer, where it costs no key entry and
 * no timer. It moves to keyed state only if the other input gets a record of its key, or a checkpoint comes first.
 */
class IntervalJoinLogic implements TimedLogic {
  readonly inputs: TimedLogic['inputs']
  private readonly context: OperatorContext
  private readonly results: ProvisionalResults
  private readonly wakeBy: (time: number) => void
  private readonly joinInputs: readonly JoinInput[]
  private readonly handleLateRecord: Emit
  /** The event-time interval at which an inner input's expired records are removed, which avoids a timer per record. */
  private readonly cleanupIntervalMs: number
  /** With a store, a key may be evicted before a checkpoint, and all records must count against the cache's budget. */
  private readonly hasStore: boolean
  /** The watermarks at the last two calls of `flushToState`. */
  private lastFlushWatermark = -Infinity
  private previousFlushWatermark = -Infinity

  constructor(
    { context, results, wakeBy, createTimeline }: TimedLogicContext,
    private readonly description: IntervalJoinDescription,
  ) {
    const { type, lowerBoundMs, upperBoundMs, latePolicy } = description
    const createInput = (name: string, isOuter: boolean, minOffsetMs: number, maxOffsetMs: number): JoinInput => ({
      records: createTimeline(name, RECORDS_PER_PAGE),
      recentRecords: undefined,
      copier: new Copier(),
      isLeft: name === 'left',
      isOuter,
      minOffsetMs,
      maxOffsetMs,
    })
    const left = createInput('left', type !== 'inner', lowerBoundMs, upperBoundMs)
    const right = createInput('right', type === 'outer', -upperBoundMs, -lowerBoundMs)
    this.context = context
    this.results = results
    this.wakeBy = wakeBy
    this.joinInputs = [left, right]
    this.handleLateRecord = createLateRecordHandler(context, latePolicy)
    this.cleanupIntervalMs = Math.max(1, Math.floor(upperBoundMs - lowerBoundMs))
    this.hasStore = context.keyedState!.cache.budget.hasStore
    this.inputs = [
      (value, watermark) => this.processRecord(value, watermark, left, right),
      (value, watermark) => this.processRecord(value, watermark, right, left),
    ]
  }

  open(): void {
    const { type, lowerBoundMs, upperBoundMs } = this.description
    const name = { inner: 'an', left: 'a left', outer: 'an outer' }[type]
    restoreDefinition(this.context, () => ({
      text: `${name} interval join from ${lowerBoundMs} to ${upperBoundMs} ms`,
    }))
  }

  advance(time: number, watermark: number): void {
    for (const input of this.joinInputs) {
      const { records, maxOffsetMs } = input
      // Unmatched records are emitted in the order of the timers, however far the watermark has jumped.
      if (input.isOuter) this.expireOuterRecords(input, time)
      else {
        const firstTime = records.remove(-Infinity, watermark - maxOffsetMs)
        this.scheduleExpiry(input, Math.max(firstTime + maxOffsetMs, watermark))
      }
    }
  }

  flushToState(): void {
    const { cursor, keyedState } = this.context
    const watermark = cursor.lastFiniteWatermark
    for (const { recentRecords } of this.joinInputs) recentRecords?.takeAll(watermark, (key) => keyedState!.select(key))
    keyedState!.select(undefined)
    this.previousFlushWatermark = this.lastFlushWatermark
    this.lastFlushWatermark = watermark
  }

  flushKeyToState(): void {
    const { key, lastFiniteWatermark } = this.context.cursor
    for (const { recentRecords } of this.joinInputs) recentRecords?.take(key!, getKeySlot(key!), lastFiniteWatermark)
  }

  private processRecord(value: unknown, watermark: number, own: JoinInput, other: JoinInput): void {
    const { cursor } = this.context
    const timestamp = getEventTime(cursor)
    if (timestamp < watermark) return this.handleLateRecord(value)
    const { records: partners, copier } = other
    const storedValue = own.copier.copyDetached(value)
    const maxPartnerTime = timestamp + own.maxOffsetMs
    const key = cursor.key!
    const slot = this.hasStore ? 0 : getKeySlot(key)
    other.recentRecords?.take(key, slot, cursor.lastFiniteWatermark)
    let isMatched = false
    for (let time = partners.seek(timestamp + own.minOffsetMs); time <= maxPartnerTime; time = partners.next()) {
      // Each call of the join function gets its own copies, which it may modify or emit.
      const partner = copier.copy(other.isOuter ? markMatched(partners) : partners.value)
      const ownValue = isMatched ? own.copier.copy(storedValue) : value
      this.emitResult(Math.max(timestamp, time), own, ownValue, partner)
      isMatched = true
    }
    if (maxPartnerTime < watermark) {
      if (own.isOuter && !isMatched) this.emitResult(timestamp, own, value, undefined)
    } else if (own.isOuter) this.storeRecord(own, timestamp, [storedValue, isMatched] satisfies OuterRecord)
    else if (!this.addRecentRecord(own, key, slot, timestamp, storedValue)) {
      own.recentRecords?.take(key, slot, cursor.lastFiniteWatermark)
      this.storeRecord(own, timestamp, storedValue)
    }
  }

  /** Returns false if the record must be stored in keyed state. */
  private addRecentRecord(input: JoinInput, key: Key, slot: number, timestamp: number, value: unknown): boolean {
    // Provisional input is joined behind the watermark, with records that only their key's timer may remove.
    if (this.hasStore || this.results.isUsed) return false
    // Unlike `cursor.watermark`, this is the same for all keys.
    const watermark = this.context.cursor.lastFiniteWatermark
    if (this.previousFlushWatermark === -Infinity) this.previousFlushWatermark = this.lastFlushWatermark = watermark
    const lifetimeMs = timestamp + input.maxOffsetMs - watermark
    if (!(lifetimeMs * MIN_ADVANCE_PER_LIFETIME <= watermark - this.previousFlushWatermark)) return false
    return (input.recentRecords ??= this.createRecentRecords(input)).add(key, slot, timestamp, value, watermark)
  }

  private createRecentRecords(input: JoinInput): RecentRecords {
    return new RecentRecords(input.maxOffsetMs, (timestamp, value) => this.storeRecord(input, timestamp, value))
  }

  private storeRecord(input: JoinInput, timestamp: number, storedValue: unknown): void {
    input.records.insert(timestamp, storedValue)
    this.scheduleExpiry(input, timestamp + input.maxOffsetMs)
  }

  /** Removes the records whose interval ends before `time`, and emits those that had no match. */
  private expireOuterRecords(input: JoinInput, time: number): void {
    const { records, maxOffsetMs } = input
    let timestamp = records.seek(-Infinity)
    for (; timestamp + maxOffsetMs < time; timestamp = records.next()) {
      const [value, isMatched] = records.value as OuterRecord
      if (!isMatched) this.emitResult(timestamp, input, value, undefined)
    }
    records.remove(-Infinity, timestamp)
    this.scheduleExpiry(input, timestamp + maxOffsetMs)
  }

  private emitResult(timestamp: number, { isLeft }: JoinInput, ownValue: unknown, partner: unknown): void {
    const left = isLeft ? ownValue : partner
    const right = isLeft ? partner : ownValue
    if (this.results.isTracking) return this.emitTrackedResult(timestamp, left, right)
    const { cursor, emit } = this.context
    const result = this.join(left, right)
    cursor.timestamp = timestamp
    emit(result)
  }

  private emitTrackedResult(timestamp: number, left: unknown, right: unknown): void {
    this.results.emit(timestamp, [left, right], () => this.join(left, right))
  }

  private join(left: unknown, right: unknown): unknown {
    const { fn } = this.description
    return checkSynchronous(fn(left, right))
  }

  /** Schedules `advance` after `maxPartnerTime`: at once for an outer input, and otherwise at the next cleanup. */
  private scheduleExpiry({ isOuter }: JoinInput, maxPartnerTime: number): void {
    const intervalMs = isOuter ? 1 : this.cleanupIntervalMs
    this.wakeBy((Math.floor(maxPartnerTime / intervalMs) + 1) * intervalMs)
  }
}

/** Marks the `OuterRecord` at the cursor of `records` as matched, and returns its value. */
function markMatched(records: Timeline<unknown>): unknown {
  const [value, isMatched] = records.value as OuterRecord
  if (!isMatched) records.replace([value, true] satisfies OuterRecord)
  return value
}
