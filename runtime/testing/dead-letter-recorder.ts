import type { DeadLetterQueue } from '../../core/spi/dead-letters.ts'
import { RecordingSink } from './recording-sink.ts'

/** A record on which an operator threw. */
export interface TestDeadLetter<T = unknown> {
  readonly sourceId: string
  /** The index of the record among all that were sent to the source. */
  readonly position: number
  /** The record as it was sent. */
  readonly value: T
  /** The name of the operator that threw. */
  readonly operatorId: string
  /** The message of its error. */
  readonly reason: string
}

/** Replaces the dead-letter queues of a job's sources. */
export class DeadLetterRecorder {
  private readonly sink = new RecordingSink()
  /** By source and position. */
  private readonly sentValues = new Map<string, unknown[]>()

  get letters(): TestDeadLetter[] {
    return this.sink.values as TestDeadLetter[]
  }

  /** `position` is that of `values[0]`. */
  retainValues(sourceId: string, position: number, values: readonly unknown[]): void {
    const sent = this.sentValues.getOrInsert(sourceId, [])
    values.forEach((value, index) => (sent[position + index] = value))
  }

  createQueue(sourceId: string): DeadLetterQueue {
    return {
      destination: `the dead letters of '${sourceId}'`,
      hasPartition: (name) => name === `'${sourceId}'`,
      open: async (context) => {
        const writer = await this.sink.open(context)
        return {
          ...writer,
          write: ({ position, operatorId, reason }) => {
            const value = this.sentValues.get(sourceId)?.[position]
            writer.write({ sourceId, position, value, operatorId, reason } satisfies TestDeadLetter, undefined)
          },
        }
      },
    }
  }

  /** Discards the uncommitted letters, as a crash would. */
  rollBack(): void {
    this.sink.rollBack()
  }
}
