import { mapState, unionListState } from '../../core/api/state-descriptors.ts'
import type { ListState } from '../../core/spi/state.ts'
import { copyDetached } from '../../state/codec/index.ts'
import type { RawMap } from '../../state/handles/raw-handles.ts'
import type { Emit, OperatorContext } from '../operators/operator.ts'

/** The time of the processing-time timer that emits a key's records. Timers wait for the load, and then it is due. */
const RELEASE_TIME = -1

type EarlyRecord = readonly [value: unknown, timestamp: number, origin: string, position: number]

export const earlyRecordStates = { earlyRecords: mapState(), $hasLoaded: unionListState() }

/**
 * Buffers the stream records that reach a join before its table has loaded for the first time. Sources wait for the load,
 * so these are records that cannot: in-flight records after a rescale, and those of a source that the load itself needs.
 */
export class EarlyRecordBuffer {
  /** False once the table has loaded and all buffered records are emitted. */
  isActive = true
  /** By order of arrival. */
  private readonly records: RawMap<number, EarlyRecord>
  private readonly hasLoadedState: ListState<boolean>
  private hasLoaded: boolean

  constructor(private readonly context: OperatorContext) {
    this.records = context.keyedState!.createRawMap('earlyRecords')
    this.hasLoadedState = context.operatorStates.handles['$hasLoaded'] as ListState<boolean>
    const saved = this.hasLoadedState.get()
    this.hasLoaded = saved.length > 0 && saved.every(Boolean)
  }

  /** Whether any key has buffered records. */
  get hasRecords(): boolean {
    return this.context.keyedState!.getNextDueTime('processing') <= RELEASE_TIME
  }

  /** Updates `isActive`, and returns it. */
  checkActive(): boolean {
    this.hasLoaded ||= this.context.areTablesLoaded()
    return (this.isActive &&= !this.hasLoaded || this.hasRecords)
  }

  /** Buffers the cursor's record and returns true, unless it may be joined now. */
  add(value: unknown): boolean {
    const { records } = this
    if (!this.checkActive() || (this.hasLoaded && records.size === 0)) return false
    const { cursor, keyedState } = this.context
    records.put(records.size, [copyDetached(value), cursor.timestamp, cursor.origin, cursor.position])
    keyedState!.ensureTimerBy('processing', RELEASE_TIME)
    return true
  }

  /** Removes the current key's records, and calls `processRecord` with each. */
  release(processRecord: Emit): void {
    const { records, context } = this
    const { cursor } = context
    for (const index of records.keys()) {
      let value: unknown
      ;[value, cursor.timestamp, cursor.origin, cursor.position] = records.get(index)!
      records.remove(index)
      try {
        processRecord(value)
      } catch (error) {
        context.failRecord(error)
      }
    }
  }

  snapshotState(): void {
    this.checkActive()
    this.hasLoadedState.update([this.hasLoaded])
  }
}
