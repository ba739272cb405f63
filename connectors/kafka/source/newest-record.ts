import type { UnreadRecord } from '../../../core/spi/source.ts'
import { READ_COMMITTED } from '../client/apis/records.ts'
import type { TopicPartition } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import { ABSENT, RecordCursor } from '../records/cursor.ts'
import type { SplitReader, SplitReaderOwner } from './split-reader.ts'

/** With a smaller lag, the reader reaches the end of the log about as soon as another fetch would. */
const MIN_LAG = 10_000
/** The last offsets may be transaction markers or aborted records. */
const TAIL_OFFSET_COUNT = 16

/** Decodes a record from the end of the partition with the largest lag, if that lag is at least `MIN_LAG`. */
export async function readNewestRecord<T>(
  topics: Topics,
  readers: Iterable<SplitReader<T>>,
  owner: SplitReaderOwner<T>,
): Promise<UnreadRecord | undefined> {
  const getLag = (reader: SplitReader<T> | undefined): number => reader?.output.lag ?? 0
  const [reader] = [...readers].sort((a, b) => getLag(b) - getLag(a))
  if (getLag(reader) < MIN_LAG) return undefined
  const { buffer } = reader!
  for await (const record of readLastRecords(topics, buffer, buffer.lastStableOffset!, owner)) return record
  return undefined
}

/** Decodes the committed records in the last offsets before `end`. */
export async function* readLastRecords<T>(
  topics: Topics,
  partition: TopicPartition,
  end: number,
  { createDecoder, maxBatchBytes }: SplitReaderOwner<T>,
): AsyncGenerator<UnreadRecord> {
  const start = Math.max(end - TAIL_OFFSET_COUNT, 0)
  const cursor = new RecordCursor()
  const decoder = createDecoder(partition, cursor)
  for await (const batches of fetchRange(topics, partition, start, end, READ_COMMITTED)) {
    for (const batch of batches) {
      for (cursor.open(batch, maxBatchBytes); cursor.next();) {
        if (cursor.offset < start || cursor.valueStart === ABSENT) continue
        const { timestamp } = cursor
        yield { value: decoder.decode(), timestamp: timestamp < 0 ? undefined : timestamp }
      }
    }
  }
}
