/** The cost of a row beyond its contents. Keeps the number of chunks proportional to the size of the record. */
const CHUNK_OVERHEAD_BYTES = 256

/**
 * The size statistics of a large record, which is stored as a base chunk followed by chunks of changes. They determine
 * when it is rewritten in full. Sizes are memory estimates from `estimateBytes`, and arrays are indexed by column
 * position.
 */
export class RecordLog {
  chunks = 0
  /** The size of all chunks. */
  totalBytes = 0
  private baseBytes = 0
  /** The size written for each column since it was last written in full. */
  private readonly columnBytes: number[] = []
  /** The highest item count of each column since it was last written in full. */
  private readonly peakCounts: number[] = []
  private readonly counts: number[] = []

  recordSection(position: number, isWhole: boolean, estimatedBytes: number, count: number): void {
    this.columnBytes[position] = estimatedBytes + (isWhole ? 0 : this.columnBytes[position]!)
    this.peakCounts[position] = Math.max(count, isWhole ? 1 : this.peakCounts[position]!)
    this.counts[position] = count
    this.totalBytes += estimatedBytes
  }

  getColumnBytes(position: number): number {
    return this.columnBytes[position]!
  }

  recordChunk(): void {
    this.totalBytes += CHUNK_OVERHEAD_BYTES
    if (this.chunks++ === 0) this.baseBytes = this.totalBytes
  }

  /** Returns the size of the column, reduced by the fraction of its items that were removed. */
  getLiveBytes(position: number): number {
    const estimatedBytes = this.columnBytes[position]
    return estimatedBytes === undefined ? 0 : (estimatedBytes * this.counts[position]!) / this.peakCounts[position]!
  }

  get liveBytes(): number {
    return Math.ceil(this.columnBytes.reduce((sum, _, position) => sum + this.getLiveBytes(position), 0))
  }

  get needsRewrite(): boolean {
    return this.totalBytes > 2 * Math.min(this.baseBytes, this.liveBytes)
  }
}
