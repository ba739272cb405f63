/** The limit doubles after a transaction that took less than this fraction of the server's timeout. */
const MAX_TIMEOUT_FRACTION = 1 / 3

/** Adapts the number of rows in a transaction to a timeout of the server, such as `statement_timeout`. */
export class RowLimit {
  maxRowCount: number
  private timeoutMs = 0

  /** The limit never rises above `initialRowCount`. */
  constructor(private readonly initialRowCount: number) {
    this.maxRowCount = initialRowCount
  }

  onTimeout(rowCount: number, durationMs: number): void {
    this.maxRowCount = Math.ceil(rowCount / 2)
    this.timeoutMs = durationMs
  }

  /** The limit rises again, since a timeout may have had a temporary cause, such as a lock. */
  onCommit(rowCount: number, durationMs: number): void {
    if (rowCount === this.maxRowCount && durationMs < MAX_TIMEOUT_FRACTION * this.timeoutMs)
      this.maxRowCount = Math.min(2 * rowCount, this.initialRowCount)
  }
}
