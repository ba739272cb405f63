import type { StagedBatch } from '../spi/destination.ts'
import { ByteWriter, copyBytes } from '../util/bytes.ts'

/** A batch as a checkpoint stores it. */
export interface BatchData {
  readonly writerId: string
  readonly position: number
  readonly bytes: Uint8Array
  /** For each record, the offset in `bytes` at which it ends. */
  readonly ends: Uint32Array
  /** One label for each run of records that share it. */
  readonly labels: readonly string[]
  /** For each run, the index of its first record. */
  readonly runStarts: Uint32Array
  /** For each record, 1 once it has been acknowledged or refused. */
  readonly doneFlags: Uint8Array
}

/** The bytes that each record occupies in `ends` and `doneFlags`. */
const BYTES_PER_RECORD = 5
const INITIAL_RECORD_CAPACITY = 256

/** Reads a `BatchData`, and tracks its delivery. */
export class Batch implements StagedBatch {
  readonly writerId: string
  readonly position: number
  readonly recordCount: number
  readonly byteCount: number
  pendingCount: number
  private readonly bytes: Buffer
  /** The run of the last `getLabel`, from which the next one searches. */
  private runIndex = 0

  constructor(readonly data: BatchData) {
    const { bytes, ends, doneFlags } = data
    this.writerId = data.writerId
    this.position = data.position
    this.recordCount = ends.length
    this.byteCount = bytes.length + ends.length * BYTES_PER_RECORD
    this.pendingCount = ends.length
    if (doneFlags.includes(1)) for (const flag of doneFlags) this.pendingCount -= flag
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
  }

  getBytes(start: number, end = start + 1): Buffer {
    const { ends } = this.data
    return this.bytes.subarray(start === 0 ? 0 : ends[start - 1], end === 0 ? 0 : ends[end - 1])
  }

  getLabel(index: number): string {
    const { labels, runStarts } = this.data
    const isInRun = (run: number): boolean =>
      run < labels.length && runStarts[run]! <= index && (run + 1 === labels.length || index < runStarts[run + 1]!)
    if (isInRun(this.runIndex) || isInRun(++this.runIndex)) return labels[this.runIndex]!
    let low = 0
    for (let high = labels.length - 1; low < high;) {
      const middle = (low + high + 1) >> 1
      if (runStarts[middle]! <= index) low = middle
      else high = middle - 1
    }
    return labels[(this.runIndex = low)]!
  }

  isPending(index: number): boolean {
    return this.data.doneFlags[index] === 0
  }

  /** Returns the number of records that were still pending. */
  markDone(start: number, end: number): number {
    const { doneFlags } = this.data
    let count = 0
    for (let index = start; index < end; index++) count += 1 - doneFlags[index]!
    doneFlags.fill(1, start, end)
    this.pendingCount -= count
    return count
  }
}

/** Collects the records of one writer into batches. */
export class BatchBuilder {
  /** A record's bytes are appended here, and then accepted by `endRecord` or removed by `discardRecord`. */
  readonly out = new ByteWriter()
  recordCount = 0
  private position = 0
  /** Valid below `recordCount`. */
  private ends = new Uint32Array(INITIAL_RECORD_CAPACITY)
  private readonly runStarts: number[] = []
  private labels: string[] = []
  private lastLabel: string | undefined

  constructor(private readonly writerId: string) {}

  get byteCount(): number {
    return this.out.length + this.recordCount * BYTES_PER_RECORD
  }

  endRecord(label: string): void {
    if (label !== this.lastLabel) {
      this.labels.push((this.lastLabel = label))
      this.runStarts.push(this.recordCount)
    }
    if (this.recordCount === this.ends.length) this.growEnds()
    this.ends[this.recordCount++] = this.out.length
  }

  discardRecord(): void {
    this.out.length = this.recordCount === 0 ? 0 : this.ends[this.recordCount - 1]!
  }

  /** Returns the records since the last call. */
  take(): Batch {
    const { writerId, position, recordCount, out, ends, labels, runStarts } = this
    const batch = new Batch({
      writerId,
      position,
      bytes: copyBytes(out.view()),
      ends: ends.slice(0, recordCount),
      labels,
      runStarts: new Uint32Array(runStarts),
      doneFlags: new Uint8Array(recordCount),
    })
    this.position += recordCount
    out.length = this.recordCount = runStarts.length = 0
    this.labels = []
    this.lastLabel = undefined
    return batch
  }

  private growEnds(): void {
    const grown = new Uint32Array(2 * this.ends.length)
    grown.set(this.ends)
    this.ends = grown
  }
}
