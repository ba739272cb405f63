import type { ValueState } from '../../../core/spi/state.ts'
import type { TimedLogicContext } from '../../time/provisional/provisional-operator.ts'

/** The range of the timestamps that a key has received since its last early results, and when the next are due. */
interface PendingChanges {
  readonly dueTime: number
  readonly minTimestamp: number
  readonly maxTimestamp: number
}

/** Schedules the early results of the current key's windows, `intervalMs` of processing time after they change. */
export class EarlyResults {
  private readonly changes: ValueState<PendingChanges>

  constructor(
    private readonly logicContext: TimedLogicContext,
    private readonly intervalMs: number,
    private readonly fireOpenWindows: (minTimestamp: number, maxTimestamp: number) => void,
  ) {
    this.changes = logicContext.auxiliaryState.createRawValue('earlyResults')
  }

  /** Call after a record has been added to its windows. */
  recordChange(timestamp: number): void {
    const changes = this.changes.value()
    if (changes !== undefined && timestamp >= changes.minTimestamp && timestamp <= changes.maxTimestamp) return
    const { clock, keyedState } = this.logicContext.context
    const dueTime = changes?.dueTime ?? Math.floor(clock.now()) + this.intervalMs
    this.changes.update({
      dueTime,
      minTimestamp: Math.min(timestamp, changes?.minTimestamp ?? Infinity),
      maxTimestamp: Math.max(timestamp, changes?.maxTimestamp ?? -Infinity),
    })
    if (changes === undefined) keyedState!.ensureTimerBy('processing', dueTime)
  }

  /** Call for each processing-time timer. The key has only one, which other deadlines share. */
  onProcessingTime(time: number): void {
    const changes = this.changes.value()
    if (changes === undefined) return
    if (changes.dueTime > time)
      return this.logicContext.context.keyedState!.ensureTimerBy('processing', changes.dueTime)
    this.changes.clear()
    this.fireOpenWindows(changes.minTimestamp, changes.maxTimestamp)
  }
}
