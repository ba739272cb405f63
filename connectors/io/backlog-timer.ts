import type { SourceContext } from '../../core/spi/source.ts'

/**
 * Decides where the backlog of an async iterable ends, which the iterable cannot tell: at its first pause of `timeoutMs`.
 * The wait for the first record does not count, since a query may take any time to start.
 */
export class BacklogTimer {
  hasExpired = false
  private timer: NodeJS.Timeout | undefined
  private isDue = false
  /** The number of records before the current pause. */
  private recordCount = 0

  constructor(
    private readonly timeoutMs: number,
    private readonly context: Pick<SourceContext<unknown>, 'wake' | 'log' | 'operatorId'>,
  ) {}

  /** Call when the iterable has no record ready, having yielded `recordCount`. */
  recordWait(recordCount: number): void {
    if (this.hasExpired || this.timeoutMs === Infinity) return
    if (recordCount > this.recordCount) return this.restart(recordCount)
    if (!this.isDue) return
    this.hasExpired = true
    const { log, operatorId } = this.context
    log.warn(
      { table: operatorId, records: recordCount },
      `The iterable of '${operatorId}' has yielded nothing for ${this.timeoutMs} ms (backlogTimeout), so its table counts as loaded`,
    )
  }

  close(): void {
    clearTimeout(this.timer)
  }

  private restart(recordCount: number): void {
    this.recordCount = recordCount
    this.isDue = false
    this.timer ??= setTimeout(() => {
      this.isDue = true
      this.context.wake()
    }, this.timeoutMs)
    this.timer.refresh()
  }
}
