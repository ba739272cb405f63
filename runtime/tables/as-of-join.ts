import type { AsOfJoinDescription } from '../../core/graph/table-node.ts'
import { Copier } from '../../state/codec/index.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { Emit, Operator, OperatorContext } from '../operators/operator.ts'
import { createLateRecordHandler } from '../time/late-records.ts'
import { getEventTime } from '../time/record-time.ts'
import { definitionStates, restoreDefinition } from '../time/saved-definition.ts'
import { createTimelineStates, Timeline } from '../time/timeline.ts'
import type { RowUpdate } from './changes.ts'
import { KeyTypeCheck, keyTypeStates } from './key-types.ts'
import { createRecordJoiner, STREAM_KEY_SOURCE } from './stream-table-join.ts'

const VALUES_PER_PAGE = 64
const ORIGIN_TAG = '$millrace-origin'

/** The stored form of a buffered record in a job with `onError`. In any other job it is the value alone. */
type RecordWithOrigin = readonly [tag: typeof ORIGIN_TAG, value: unknown, origin: string, position: number]

export function defineAsOfJoin(description: AsOfJoinDescription): OperatorDefinition {
  return {
    descriptors: {
      ...createTimelineStates('records'),
      ...createTimelineStates('versions'),
      ...keyTypeStates,
      ...definitionStates,
    },
    usesTimers: true,
    latePolicy: description.latePolicy,
    // A record within the retention period keeps its timestamp.
    watermarkDelayMs: description.retentionMs,
    tableLookup: 'asOf',
    createOperator: (context) => new AsOfJoinOperator(context, description),
  }
}

/** Buffers each record until the watermark reaches it, and then joins it with the row's version at its timestamp. */
class AsOfJoinOperator implements Operator {
  readonly inputs: Emit[]
  private readonly records: Timeline<unknown>
  /** By negated timestamp, so that `seek` finds the newest version at or before a time. `null` is a deletion. */
  private readonly versions: Timeline<unknown>
  private readonly copier = new Copier()
  private readonly keyTypes: KeyTypeCheck
  private readonly emitJoined: (value: unknown, row: unknown) => void
  private readonly handleLateRecord: Emit

  constructor(
    private readonly context: OperatorContext,
    private readonly description: AsOfJoinDescription,
  ) {
    this.records = new Timeline(context.keyedState!, 'records', VALUES_PER_PAGE)
    this.versions = new Timeline(context.keyedState!, 'versions', VALUES_PER_PAGE)
    this.keyTypes = new KeyTypeCheck(context, STREAM_KEY_SOURCE)
    this.emitJoined = createRecordJoiner(context, description, this.keyTypes)
    this.handleLateRecord = createLateRecordHandler(context, description.latePolicy)
    this.inputs = [(value) => this.processRecord(value), (update) => this.addVersion(update as RowUpdate)]
  }

  open(): void {
    restoreDefinition(this.context, () => ({ text: this.description.definitionText }))
  }

  onTimer(): void {
    const { records, context } = this
    const { cursor, flow } = context
    let time = records.seek(-Infinity)
    if (time === Infinity) return this.removeExpiredVersions()
    // Records of one timestamp are removed together, so a suspension takes effect at the next timestamp.
    for (let joinedTime = time; time <= cursor.watermark && time < Infinity; time = records.next()) {
      if (flow.isSuspended && time > joinedTime) break
      joinedTime = cursor.timestamp = time
      this.joinBufferedRecord(time, records.value)
    }
    records.remove(-Infinity, time)
    this.scheduleTimer(time)
    if (time > cursor.watermark) this.removeExpiredVersions()
  }

  private processRecord(value: unknown): void {
    const { cursor } = this.context
    const timestamp = getEventTime(cursor)
    if (timestamp > cursor.watermark) {
      const copy = this.copier.copyDetached(value)
      const { origin, position } = cursor
      const hasOrigin = this.context.hasDeadLetters && origin !== ''
      this.records.insert(
        timestamp,
        hasOrigin ? ([ORIGIN_TAG, copy, origin, position] satisfies RecordWithOrigin) : copy,
      )
      this.scheduleTimer(timestamp)
    } else if (timestamp > cursor.watermark - this.description.retentionMs) this.joinAt(timestamp, value)
    else this.handleLateRecord(value)
  }

  private addVersion({ key, value }: RowUpdate): void {
    this.keyTypes.addTableKey(key)
    const { versions } = this
    const timestamp = getEventTime(this.context.cursor)
    const isOnlyVersion = versions.seek(-Infinity) === Infinity
    if (versions.seek(-timestamp) === -timestamp) versions.replace(value)
    else versions.insert(-timestamp, value)
    if (!isOnlyVersion || value === null) this.scheduleTimer(timestamp + this.description.retentionMs)
  }

  private joinBufferedRecord(timestamp: number, record: unknown): void {
    if (!Array.isArray(record) || record[0] !== ORIGIN_TAG) return this.joinAt(timestamp, record)
    const { cursor, failRecord } = this.context
    const [, value, origin, position] = record as unknown as RecordWithOrigin
    cursor.origin = origin
    cursor.position = position
    try {
      this.joinAt(timestamp, value)
    } catch (error) {
      failRecord(error)
    }
    cursor.origin = ''
  }

  private joinAt(timestamp: number, value: unknown): void {
    const { versions } = this
    this.emitJoined(value, versions.seek(-timestamp) === Infinity ? undefined : (versions.value ?? undefined))
  }

  /** Keeps the version that held at the start of the retention period, and all later ones. */
  private removeExpiredVersions(): void {
    const { versions } = this
    const { retentionMs } = this.description
    const { watermark } = this.context.cursor
    // More input may be added before a restart, so the end of input expires nothing.
    if (watermark >= Number.MAX_VALUE) return
    const retentionStart = watermark - retentionMs
    const negatedTime = versions.seek(-retentionStart)
    if (negatedTime < Infinity) versions.remove(versions.value === null ? negatedTime : versions.next(), Infinity)
    const expiryTime = retentionMs - versions.seek(-Infinity)
    if (expiryTime > watermark) this.scheduleTimer(expiryTime)
  }

  private scheduleTimer(time: number): void {
    this.context.keyedState!.ensureTimerBy('event', time)
  }
}
