import type { Sink } from '../../core/spi/sink.ts'
import { cloneRecord } from './clone-record.ts'

/** Replaces a sink. It keeps the records in memory, and `rollBack` discards the uncommitted ones, as a crash would. */
export class RecordingSink implements Sink<unknown> {
  private records: { value: unknown; isCommitted: boolean }[] = []

  get values(): unknown[] {
    return this.records.map(({ value }) => value)
  }

  readonly open: Sink<unknown>['open'] = () => {
    const uncommitted: { isCommitted: boolean }[] = []
    let countAtBarrier = 0
    return {
      write: (value) => {
        const record = { value: cloneRecord(value), isCommitted: false }
        this.records.push(record)
        uncommitted.push(record)
      },
      snapshotState: () => void (countAtBarrier = uncommitted.length),
      checkpointCommitted: () => {
        for (const record of uncommitted.splice(0, countAtBarrier)) record.isCommitted = true
      },
    }
  }

  rollBack(): void {
    this.records = this.records.filter(({ isCommitted }) => isCommitted)
  }
}
