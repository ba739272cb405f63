/**
 * A list or map cell whose items are in a temporary file. It behaves as any other cell of its kind, and loads the
 * items that an operation needs.
 */
export interface OffloadedCell {
  /** The fraction of its items that are in memory. */
  readonly residentFraction: number
  readonly fileBytes: number
  /** Moves the items that are in memory to the file. The cell must have no change that awaits a snapshot. */
  unload(): void
  close(): void
}
