import { valueState } from '../../core/api/state-descriptors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { RawValue } from '../../state/handles/raw-handles.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { Emit, Operator, OperatorContext } from '../operators/operator.ts'
import { SizeSampler } from '../task/flow/size-sampler.ts'
import { getOutputTimestamp } from '../time/output-timestamp.ts'
import { Move, type LookupResult, type RowUpdate, type Subscription } from './changes.ts'
import { Dependants, dependantStates } from './dependants.ts'
import { KeyTypeCheck, keyTypeStates } from './key-types.ts'

/** The time of the processing-time timer that continues a fan-out. It is in the past, so the timer is always due. */
const FAN_OUT_TIME = -1
/** Earlier than `FAN_OUT_TIME`, so that one fan-out ends before the next one continues. */
const CONTINUED_FAN_OUT_TIME = -2

/**
 * A fan-out goes through `Dependants.unpacked` from the newest to the oldest. A removal can only lower the index of the
 * others and an addition is appended, so those that remain to be notified are always among the first `remainingCount`.
 * Then it goes through `Dependants.buckets`.
 */
interface FanOut {
  readonly remainingCount: number
  /** Default: 0. */
  readonly nextBucket?: number
  /** That of the right row's change. */
  readonly timestamp: number
  /** The source record of that change, which gets the dead letter if a result fails. */
  readonly origin?: string
  readonly position?: number
}

export function defineForeignKeyLookup(): OperatorDefinition {
  return {
    descriptors: { row: valueState(), ...dependantStates, fanOut: valueState(), ...keyTypeStates },
    emitsImmutableRecords: true,
    createOperator: (context) => new ForeignKeyLookupOperator(context),
  }
}

/**
 * Holds each right row and the keys of the left rows that refer to it, and sends the right row to them when either side
 * changes. A fan-out over many dependants stops when the chain is suspended, and a timer continues it, so checkpoints
 * pass in between.
 */
class ForeignKeyLookupOperator implements Operator {
  readonly inputs: Emit[]
  readonly firesAllTimersAtEnd = true
  private readonly row: RawValue<unknown>
  private readonly dependants: Dependants
  private readonly fanOut: RawValue<FanOut>
  private readonly keyTypes: KeyTypeCheck
  private readonly sizeSampler: SizeSampler
  /** The unpacked dependants of the fan-out that a timer last continued, which saves listing them at each step. */
  private listing: { readonly key: Key; readonly rowKeys: readonly Key[] } | undefined
  /** The first half of a move, until the next record shows whether the other half is on this subtask too. */
  private pendingLeave: Subscription | undefined

  constructor(private readonly context: OperatorContext) {
    const keyedState = context.keyedState!
    this.row = keyedState.createRawValue('row')
    this.dependants = new Dependants(keyedState)
    this.fanOut = keyedState.createRawValue('fanOut')
    this.keyTypes = new KeyTypeCheck(context, 'The result of foreignKey')
    this.sizeSampler = new SizeSampler(context.flow)
    this.inputs = [
      (subscription) => this.processSubscription(subscription as Subscription),
      (update) => this.processRightRow(update as RowUpdate),
    ]
  }

  get hasPendingChanges(): boolean {
    return this.context.keyedState!.getNextDueTime('processing') <= FAN_OUT_TIME
  }

  onTimer(): void {
    const { cursor } = this.context
    const fanOut = this.fanOut.value()
    if (fanOut === undefined) return void (this.listing = undefined)
    const { timestamp } = fanOut
    cursor.origin = fanOut.origin ?? ''
    cursor.position = fanOut.position ?? 0
    const key = cursor.key!
    const rowKeys = this.listing?.key === key ? this.listing.rowKeys : this.dependants.unpacked.keys()
    // The watermark may have passed the change meanwhile, and a result must not be late.
    cursor.timestamp = Number.isNaN(timestamp) ? NaN : getOutputTimestamp(timestamp, cursor.outputWatermark)
    const isFinished = this.notifyDependants(rowKeys, fanOut, CONTINUED_FAN_OUT_TIME)
    this.listing = isFinished ? undefined : { key, rowKeys }
  }

  flush(): void {
    const leave = this.pendingLeave
    if (leave === undefined) return
    this.pendingLeave = undefined
    this.emitUnmatched(leave, Move.leave)
  }

  private processSubscription(subscription: Subscription): void {
    const { key, value: left, rowKey, hasForeignKey, sequence } = subscription
    const move = this.combineHalves(subscription)
    if (left === null || !hasForeignKey) {
      if (hasForeignKey) this.dependants.remove(rowKey)
      if (move === Move.leave) this.pendingLeave = subscription
      else this.emitUnmatched(subscription, move)
      return
    }
    if (this.keyTypes.isActive) this.keyTypes.addLookupKey(key)
    this.dependants.add(rowKey)
    this.emitResult({ key: rowKey, left, right: this.row.value() ?? null, foreignKey: key, sequence, move })
  }

  /** Both halves of a move would follow each other on one channel, so the join needs only the second, as a plain change. */
  private combineHalves({ rowKey, sequence, move }: Subscription): Move {
    const leave = this.pendingLeave
    if (move === Move.arrive && leave?.sequence === sequence && leave.rowKey === rowKey) {
      this.pendingLeave = undefined
      return Move.none
    }
    this.flush()
    return move
  }

  private emitUnmatched({ value: left, rowKey, sequence }: Subscription, move: Move): void {
    this.emitResult({ key: rowKey, left, right: null, foreignKey: undefined, sequence, move })
  }

  private processRightRow({ key, value }: RowUpdate): void {
    this.keyTypes.addTableKey(key)
    this.row.update(value ?? undefined)
    if (this.listing?.key === key) this.listing = undefined
    for (const rowKey of this.dependants.listPacked()) this.notifyDependant(rowKey, value)
    const rowKeys = this.dependants.unpacked.keys()
    if (rowKeys.length === 0 && this.dependants.buckets.count === 0) return
    this.notifyDependants(rowKeys, { remainingCount: Infinity, timestamp: this.context.cursor.timestamp }, FAN_OUT_TIME)
  }

  /** `rowKeys` are the unpacked dependants. Returns false if it was suspended, and has set a timer at `resumeTime`. */
  private notifyDependants(rowKeys: readonly Key[], fanOut: FanOut, resumeTime: number): boolean {
    const { flow, keyedState } = this.context
    const { unpacked, buckets } = this.dependants
    const right = this.row.value() ?? null
    const bucketCount = buckets.count
    let remainingCount = Math.min(fanOut.remainingCount, rowKeys.length)
    let { nextBucket = 0 } = fanOut
    while (remainingCount > 0 || nextBucket < bucketCount) {
      if (remainingCount === 0) for (const rowKey of buckets.listKeys(nextBucket++)) this.notifyDependant(rowKey, right)
      else if (unpacked.get(rowKeys[--remainingCount]!)) this.notifyDependant(rowKeys[remainingCount]!, right)
      if (flow.isSuspended) break
    }
    if (remainingCount === 0 && nextBucket >= bucketCount) {
      if (this.fanOut.value() !== undefined) this.fanOut.clear()
      return true
    }
    const { origin, position } = this.context.cursor
    this.fanOut.update({ remainingCount, nextBucket, timestamp: fanOut.timestamp, origin, position })
    keyedState!.ensureTimerBy('processing', resumeTime)
    return false
  }

  private notifyDependant(rowKey: Key, right: unknown): void {
    const { cursor, flow } = this.context
    this.emitResult({ key: rowKey, left: undefined, right, foreignKey: cursor.key, sequence: 0, move: Move.none })
    flow.countRecord()
  }

  private emitResult(result: LookupResult): void {
    this.sizeSampler.add(result)
    this.context.emit(result)
  }
}
