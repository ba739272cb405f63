/** The event time of one source partition. Times other than watermarks are on the monotonic clock. */
export class PartitionWatermark {
  // Set by the reader; see `SourcePartition`.
  caughtUp = false
  confirmedEmptyAt: number | undefined = undefined
  endPosition = -Infinity

  paused = false
  /** The partition's watermark: from its own records, or from its source while it is idle. The name is public API. */
  lead = -Infinity
  /** The highest watermark that its own records have given in this run. */
  recordWatermark = -Infinity
  /** Records with a plausible timestamp since the last `SourceWatermarks.update`. */
  newRecordCount = 0
  lastRecordAt = -Infinity
  /** The first confirmation since the reader last withdrew one. Undefined until there is one. */
  reachableSince: number | undefined = -Infinity
  /** Within a poll, the subtask's watermark may follow this partition's up to this value. */
  watermarkLimit = -Infinity
  /** The records before this position existed when the source last listed its partitions. */
  discoveredEnd = -Infinity
  private recordsAhead = 0

  constructor(readonly name: string) {}

  /**
   * Pauses the partition once it is `maxRecordsAhead` records past `alignmentWatermark`. A limit in records, not in
   * time, bounds the number of open windows for any data density.
   */
  updateAlignment(alignmentWatermark: number, maxRecordsAhead: number): void {
    this.recordsAhead = this.lead > alignmentWatermark ? this.recordsAhead + this.newRecordCount : 0
    this.paused = this.recordsAhead > maxRecordsAhead
  }
}
