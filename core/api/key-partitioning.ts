import { inspect } from 'node:util'
import { MillraceError } from '../util/errors.ts'
import { checkOneOf, checkOptionNames, checkPositiveInteger } from '../util/options.ts'

/** How producers have assigned keys to a source's partitions. They hash the key's text, in UTF-8. */
export interface KeyPartitioning {
  /** The number of partitions of each topic. */
  readonly partitionCount: number
  /** `'murmur2'`, the default, is that of Kafka's Java client, kafkajs and Millrace. `'crc32'` is that of librdkafka. */
  readonly partitioner?: 'murmur2' | 'crc32'
}

/** The options of `keyBy`. */
export interface KeyByOptions {
  /**
   * Declares that the input is already partitioned by the key, so that records stay on the subtask that read them. A
   * record that is in another partition than its key's fails with `BAD_KEY`.
   */
  partitionedBy?: KeyPartitioning | undefined
}

/** @internal Returns undefined if `options` declares no partitioning. */
export function resolveKeyPartitioning(options: KeyByOptions = {}): Required<KeyPartitioning> | undefined {
  checkOptionNames(options, ['partitionedBy'], 'keyBy')
  const { partitionedBy } = options
  if (partitionedBy === undefined) return undefined
  const name = "keyBy's partitionedBy"
  if (typeof partitionedBy !== 'object' || partitionedBy === null) {
    const message = `${name} must be an object such as { partitionCount: 12 }, not ${inspect(partitionedBy)}`
    throw new MillraceError('INVALID_OPTION', message)
  }
  checkOptionNames(partitionedBy, ['partitionCount', 'partitioner'], name)
  return {
    partitionCount: checkPositiveInteger(partitionedBy.partitionCount, `${name}.partitionCount`, 2 ** 31 - 1),
    partitioner: checkOneOf(partitionedBy.partitioner ?? 'murmur2', ['murmur2', 'crc32'], `${name}.partitioner`),
  }
}

/** @internal The text is part of a cluster's stored dataflow. */
export function describeKeyPartitioning({ partitionCount, partitioner }: KeyPartitioning): string {
  return `${partitioner} over ${partitionCount} partitions`
}

/** @internal Both must be results of `resolveKeyPartitioning`. */
export function isSameKeyPartitioning(a: KeyPartitioning | undefined, b: KeyPartitioning | undefined): boolean {
  return a?.partitionCount === b?.partitionCount && a?.partitioner === b?.partitioner
}
