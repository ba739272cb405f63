import { inspect } from 'node:util'
import { describeKeyPartitioning } from '../../core/api/key-partitioning.ts'
import type { Source } from '../../core/spi/source.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { getSubtaskIndex } from '../../state/key-groups.ts'
import {
  createKeyGroupSelector,
  getKeyPartition,
  getPartitionGroup,
  type KeyGroupSelector,
} from '../../state/partition-groups.ts'
import { listUpstreamSources } from '../failures/failure-sites.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { PlanEdge } from '../plan/execution-plan.ts'

/**
 * Returns the function from a key to its key group, for a keyed edge. If the edge has `partitionedBy`, that function
 * throws unless the current record is from its key's partition.
 *
 * The output of a timer has no partition, and restored in-flight records may be those of another subtask. An edge with
 * channels to all subtasks sends both to their key's owner. A local edge cannot, and throws.
 */
export function createEdgeGroupSelector(
  edge: PlanEdge,
  cursor: Cursor,
  sender: number,
  parallelism: number,
): KeyGroupSelector {
  const { partitionedBy } = edge
  if (partitionedBy === undefined) return createKeyGroupSelector(edge.to.keyPartitioning)
  const sources = listUpstreamSources({ name: '', edges: [edge] }).filter((source) => source.keyPartitioning)
  const findPartitionIndex = (name: string): number | undefined =>
    sources
      .map(({ connector }) => (connector as Source<unknown>).getPartitionIndex?.(name))
      .find((index) => index !== undefined)
  let origin = ''
  let sourcePartition: number | undefined
  return (key) => {
    if (cursor.origin !== origin) {
      origin = cursor.origin
      sourcePartition = origin === '' ? undefined : findPartitionIndex(cursor.partition)
    }
    const partition = getKeyPartition(key, partitionedBy)
    const group = getPartitionGroup(partition, partitionedBy.partitionCount)
    const isReachable = !edge.isLocal || getSubtaskIndex(group, parallelism) === sender
    if (partition === (sourcePartition ?? partition) && isReachable) return group
    throw new MillraceError(
      'BAD_KEY',
      `the key ${inspect(key, { maxStringLength: 100 })} belongs in partition ${partition} by ` +
        `${describeKeyPartitioning(partitionedBy)}, but the record is not from that partition. Correct partitionedBy or ` +
        'the producer, or remove partitionedBy, which keeps the state',
    )
  }
}
