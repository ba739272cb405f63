import { ByteReader } from '../../../core/util/bytes.ts'
import { murmur2 } from '../../../core/util/murmur2.ts'
import type { EncodedRecord } from '../records/batch-builder.ts'
import { encodeZigzag } from '../records/varint.ts'

export interface PartitionLeader {
  readonly partition: number
  /** Negative if the partition has none. */
  readonly leader: number
}

/**
 * Partitions as the Java producer does: by the hash of the key, and with a sticky partition for records without one.
 */
export class Partitioner {
  private readonly reader = new ByteReader(Buffer.alloc(0))
  private stickyPartition: number | undefined

  selectPartition({ bytes, bodyStart }: EncodedRecord, partitions: readonly PartitionLeader[]): number {
    const { reader } = this
    reader.buffer = bytes
    reader.position = bodyStart
    const length = reader.varint()
    if (length === encodeZigzag(-1)) return (this.stickyPartition ??= selectRandomPartition(partitions))
    return (murmur2(bytes, reader.position, reader.position + (length >>> 1)) & 0x7fffffff) % partitions.length
  }

  /** Makes the next record without a key select a new partition. */
  resetStickyPartition(): void {
    this.stickyPartition = undefined
  }
}

function selectRandomPartition(partitions: readonly PartitionLeader[]): number {
  const available = partitions.filter(({ leader }) => leader >= 0)
  const candidates = available.length > 0 ? available : partitions
  return candidates[Math.floor(Math.random() * candidates.length)]!.partition
}
