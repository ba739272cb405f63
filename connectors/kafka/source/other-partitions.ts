import type { UnreadRecord } from '../../../core/spi/source.ts'
import { listOffsets } from '../client/offsets.ts'
import { getPartitionName } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import type { IdentifiedPartition } from '../fetch/partition-buffer.ts'
import { readLastRecords } from './newest-record.ts'
import type { SplitReaderOwner } from './split-reader.ts'

const MAX_PARTITIONS_PER_READ = 4

/** Samples the newest records of the partitions that other subtasks read. */
export class OtherPartitionsReader<T> {
  /** By partition name: the end offset at the last read. */
  private readonly endOffsets = new Map<string, number>()

  constructor(
    private readonly topics: Topics,
    private readonly owner: SplitReaderOwner<T>,
  ) {}

  /** Reads those of `partitions` that have grown most since they were last read. */
  async read(partitions: IdentifiedPartition[]): Promise<UnreadRecord[]> {
    const ends = await listOffsets(this.topics, partitions, 'lastStable')
    const grown = partitions
      .map((partition, index) => {
        const end = ends[index]!
        return { partition, end, growth: end - (this.endOffsets.get(getPartitionName(partition)) ?? 0) }
      })
      .filter(({ growth }) => growth > 0)
      .sort((a, b) => b.growth - a.growth)
    const reads = grown.slice(0, MAX_PARTITIONS_PER_READ).map(({ partition, end }) => {
      this.endOffsets.set(getPartitionName(partition), end)
      return Array.fromAsync(readLastRecords(this.topics, partition, end, this.owner))
    })
    return (await Promise.allSettled(reads)).flatMap((result) => (result.status === 'fulfilled' ? result.value : []))
  }
}
