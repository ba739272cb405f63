import type { Bundle, BundleContext, Collector, NoStates } from '../../core/api/process-function.ts'
import { cloneRecord } from '../../core/formats/clone-record.ts'
import type { Key } from '../../core/spi/state.ts'
import type { Failure } from '../cel/values.ts'
import type { FailureHandler } from '../matching/compiled-rule.ts'
import type { Route, RuleSet } from '../matching/rule-set.ts'
import { MAX_KEY_LENGTH } from './group-table.ts'
import { InputBuffer, type GroupInputs } from './input-buffer.ts'

/** A record on its way to the subtask that owns its group. A checkpoint can store it, so it is a stored format. */
export interface RoutedRecord {
  readonly key: Key
  readonly routeId: string
  /** The router's `Route.index`, which only speeds up the lookup of `routeId`. */
  readonly routeIndex: number
  readonly record: unknown
  /** Set if the record is late. `isDuplicate` is set if another route reports it. */
  readonly late: { readonly watermark: number; readonly isDuplicate: boolean } | undefined
}

export type RouterOutput = RoutedRecord | GroupInputs

/** The cost of buffering and sending one group, in records that are sent singly. */
const GROUP_COST = 3
/** The bounds of `Router.savedRecordCount`. At the lower one, buffering pauses. */
const MIN_SAVED_RECORD_COUNT = -50_000
const MAX_SAVED_RECORD_COUNT = 500_000
/** The length of that pause. */
const UNBUFFERED_RECORD_COUNT = 500_000

/** What the router reads from the evaluator of its subtask, which is open before the first record. */
export interface RuleProvider {
  readonly ruleSet: RuleSet
  readonly onFailure: FailureHandler
}

/**
 * Sends a record once for each route whose `match` it satisfies, under the key of its group. It has no input for rules,
 * so it is chained to the operator before it.
 *
 * If all rules of a route wait for the watermark, it sends their inputs instead, bundled by group.
 *
 * The evaluator that gets them may have other rules by then. So a record has its route's id, an input has its rule's state
 * id, the router evaluates nothing that can change within that id, and the evaluator ignores an id that it does not know.
 * No record is then evaluated partly under two versions of a rule.
 */
export class Router {
  readonly transfersOwnership = true
  private bundle!: Bundle
  private out!: Collector<RouterOutput>
  /** Of the current record, or NaN if it has none. */
  private timestamp = NaN
  /** Created on first use. */
  private buffer: InputBuffer | undefined = undefined
  /** What buffering has saved recently. It falls while the bundles have few records for each group. */
  private savedRecordCount = 0
  private unbufferedRecordsLeft = 0
  /** `RuleSet.changeCount` at the last record. */
  private changeCount = 0

  constructor(private readonly provider: RuleProvider) {}

  /** Discards what was buffered before a failure. */
  open(): void {
    this.buffer = undefined
    this.changeCount = -1
  }

  processElement(record: unknown, context: BundleContext<NoStates>, out: Collector<RouterOutput>): void {
    const { ruleSet } = this.provider
    if (ruleSet.changeCount !== this.changeCount) {
      this.changeCount = ruleSet.changeCount
      this.bundle = context.bundle
      this.out = out
      // A route may no longer be buffered, and its next records must not overtake the earlier ones.
      context.bundle.finish()
    }
    const watermark = context.currentWatermark()
    this.timestamp = context.timestamp ?? NaN
    if (this.timestamp <= watermark) this.routeLateRecord(record, watermark)
    else ruleSet.routeIndex.visitMatches(record, this.sendOrBuffer)
  }

  finishBundle(): void {
    const { buffer } = this
    if (buffer === undefined) return
    const { recordCount } = buffer
    const groupCount = buffer.drain((inputs) => this.out.collect(inputs))
    this.savedRecordCount = Math.min(
      this.savedRecordCount + recordCount - GROUP_COST * groupCount,
      MAX_SAVED_RECORD_COUNT,
    )
    if (this.savedRecordCount > MIN_SAVED_RECORD_COUNT) return
    this.savedRecordCount = 0
    this.unbufferedRecordsLeft = UNBUFFERED_RECORD_COUNT
  }

  private readonly sendOrBuffer = (route: Route, record: unknown): void => {
    if (route.unorderedCount > 0 || !this.tryBuffer(route, record)) this.send(route, record)
  }

  private tryBuffer({ grouping, rules }: Route, record: unknown): boolean {
    if (this.unbufferedRecordsLeft > 0) {
      this.unbufferedRecordsLeft--
      return false
    }
    const { timestamp, bundle } = this
    const key = grouping.getKey(record)
    if (Number.isNaN(timestamp) || typeof key === 'object') return false
    if (typeof key === 'string' && key.length > MAX_KEY_LENGTH) return false
    const { ruleSet, onFailure } = this.provider
    for (let index = 0; index < rules.length; index++) {
      // It refuses either all records or none.
      if (!bundle.add()) return false
      const rule = rules[index]!
      const input = ruleSet.readInput(rule, record, onFailure)
      if (input === undefined) continue
      rule.countMatch(input)
      const buffer = (this.buffer ??= new InputBuffer())
      buffer.add(key, rule, timestamp, input)
      if (buffer.isFull) bundle.finish()
    }
    // A pause that began within this record must not let the next one overtake it.
    if (this.unbufferedRecordsLeft > 0) bundle.finish()
    return true
  }

  /**
   * Lateness is decided here, so that all routes agree on it and the record is reported once. The operators that get the
   * report may modify the record, so the other routes do not share it.
   */
  private routeLateRecord(record: unknown, watermark: number): void {
    const routes: Route[] = []
    this.provider.ruleSet.routeIndex.visitMatches(record, (route) => void routes.push(route))
    const reporterIndex = routes.findIndex((route) => hasOrderedMatch(route, record))
    const copy = reporterIndex >= 0 && routes.length > 1 ? cloneRecord(record) : record
    for (const [index, route] of routes.entries()) {
      const isDuplicate = reporterIndex >= 0 && index !== reporterIndex
      this.send(route, isDuplicate ? copy : record, { watermark, isDuplicate })
    }
  }

  private send(route: Route, record: unknown, late?: RoutedRecord['late']): void {
    const key = route.grouping.getKey(record)
    if (typeof key === 'object') this.reportGroupingFailure(route, record, key)
    else this.out.collect({ key, routeId: route.id, routeIndex: route.index, record, late })
  }

  private reportGroupingFailure({ rules }: Route, record: unknown, failure: Failure): void {
    const { onFailure } = this.provider
    for (const rule of rules) if (rule.test(record, onFailure)) onFailure(rule, 'groupBy', failure)
  }
}

function hasOrderedMatch({ grouping, rules }: Route, record: unknown): boolean {
  if (typeof grouping.getKey(record) === 'object') return false
  return rules.some((rule) => rule.isOrdered && rule.test(record) && rule.readInput(record) !== undefined)
}
