import { FormatNotReady } from '../../../core/util/errors.ts'
import { READ_COMMITTED } from '../client/apis/records.ts'
import { listOffset } from '../client/offsets.ts'
import type { TopicPartition } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import { RecordCursor } from '../records/cursor.ts'

/**
 * Finds out whether a later record of one partition has the key of a bad record. It reads ahead while the source is
 * paused, so that no checkpoint passes a bad record that is still current. Each offset is scanned once.
 */
export class SupersessionIndex {
  /** By key, in latin1. */
  private readonly lastOffsets = new Map<string, number>()
  private scanEndOffset = 0
  private lastScanOffset: number | undefined

  constructor(
    private readonly topics: Topics,
    private readonly origin: TopicPartition,
    private readonly maxBatchBytes: number,
  ) {}

  /** Returns a `FormatNotReady` if the answer needs a scan. Ask again when that has completed. */
  isSuperseded(key: Buffer | null, offset: number): boolean | FormatNotReady {
    if (key === null) return false
    if ((this.lastOffsets.get(key.toString('latin1')) ?? -1) > offset) return true
    return this.lastScanOffset === offset ? false : new FormatNotReady(this.scanAfter(offset))
  }

  private async scanAfter(offset: number): Promise<void> {
    const { topics, origin } = this
    const from = Math.max(offset + 1, this.scanEndOffset)
    const end = await listOffset(topics, origin, 'lastStable')
    const cursor = new RecordCursor()
    for await (const batches of fetchRange(topics, origin, from, end, READ_COMMITTED)) {
      for (const batch of batches) {
        for (cursor.open(batch, this.maxBatchBytes); cursor.next();) {
          const key = cursor.getKey()
          if (key) this.lastOffsets.set(key.toString('latin1'), cursor.offset)
        }
      }
    }
    this.scanEndOffset = end
    this.lastScanOffset = offset
  }
}
