import type { DeadLetterQueue } from '../../core/spi/dead-letters.ts'
import type { Source, SourceContext, SourceReader } from '../../core/spi/source.ts'
import type { Clock } from '../time/clock.ts'
import { cloneRecord } from './clone-record.ts'

/** Replaces a source. It emits the values that a test sends as one partition, on subtask 0. */
export class TestSource implements Source<unknown> {
  private values: unknown[] = []
  private position = 0
  private hasEnded = false
  private readonly wakeCallbacks: (() => void)[] = []

  constructor(
    private readonly clock: Clock,
    readonly deadLetterQueue?: DeadLetterQueue,
  ) {}

  /** `position` is the index of `values[0]` among all values sent to this source. */
  offer(values: readonly unknown[], position: number): void {
    this.values = values.map(cloneRecord)
    this.position = position
    this.wake()
  }

  wake(): void {
    for (const wake of this.wakeCallbacks) wake()
  }

  end(): void {
    this.hasEnded = true
    this.offer([], this.position)
  }

  open(context: SourceContext<unknown>): SourceReader {
    this.wakeCallbacks.push(() => context.wake())
    const partition = context.subtaskIndex === 0 ? context.addPartition(`'${context.operatorId}'`, 'index') : undefined
    if (partition) partition.caughtUp = true
    return {
      // One poll emits all values, so that they precede the barrier that follows `offer`.
      poll: () => {
        if (partition)
          for (const value of this.values.splice(0)) partition.emit(value, this.position++, this.clock.now())
        return this.hasEnded ? 'finished' : 'waiting'
      },
    }
  }
}

/** A source that emits `values` when it starts without state, and nothing when it is restored. */
export function createReplaySource(values: readonly unknown[]): Source<unknown> {
  return {
    open(context) {
      const partition = context.addPartition(`'${context.operatorId}'`, 'index')
      return {
        poll() {
          if (!context.isRestored) values.forEach((value, index) => partition.emit(cloneRecord(value), index))
          return 'finished'
        },
      }
    },
  }
}
