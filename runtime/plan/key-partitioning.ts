import {
  describeKeyPartitioning,
  isSameKeyPartitioning,
  type KeyPartitioning,
} from '../../core/api/key-partitioning.ts'
import type { LogicalNode, NodeInput } from '../../core/graph/node.ts'
import type { Source } from '../../core/spi/source.ts'
import { MillraceError } from '../../core/util/errors.ts'

/**
 * Checks the `partitionedBy` declarations of a job. Returns, by node index, the partitioning of each operator that has
 * such an input, and of each source that feeds one.
 */
export function planKeyPartitioning(nodes: readonly LogicalNode[]): Map<number, KeyPartitioning> {
  const partitionings = new Map<number, KeyPartitioning>()
  function assign(node: LogicalNode, partitioning: KeyPartitioning): void {
    const existing = partitionings.getOrInsert(node.index, partitioning)
    if (isSameKeyPartitioning(existing, partitioning)) return
    const both = [existing, partitioning].map(describeKeyPartitioning).join(' and by ')
    throw new MillraceError(
      'INVALID_JOB',
      `The records of '${node.name}' are declared to be partitioned both by ${both}`,
    )
  }
  for (const node of nodes) {
    for (const input of node.inputs) {
      if (input.partitionedBy === undefined) continue
      assign(node, input.partitionedBy)
      for (const source of listSources(input, node, nodes)) assign(source, input.partitionedBy)
    }
  }
  return partitionings
}

/** Throws unless all records of `input` are still on the subtask that read them, from a source that can be pinned. */
function listSources(input: NodeInput, consumer: LogicalNode, nodes: readonly LogicalNode[]): LogicalNode[] {
  const createError = (reason: string): MillraceError =>
    new MillraceError('INVALID_JOB', `The keyBy before '${consumer.name}' cannot have partitionedBy, since ${reason}`)
  const upstream = new Set([input.from])
  for (const node of upstream) {
    if (feedsBroadcast(node, nodes)) throw createError(`'${node.name}' also feeds a broadcast`)
    if (node.kind === 'source' && !(node.connector as Source<unknown>).getPartitionIndex)
      throw createError(`source '${node.name}' has no numbered partitions, as a Kafka source has`)
    for (const { from, partitioning, partitionedBy } of node.inputs) {
      if (partitioning === 'broadcast') continue
      // A table is only looked up: the join's output comes from its first input.
      if (node.inputs[0]!.partitionedBy && node.kind === 'streamTableJoin' && !partitionedBy) continue
      if (partitioning !== 'forward' && !partitionedBy)
        throw createError(
          `the ${partitioning === 'key' ? 'keyBy' : partitioning} before '${node.name}' moves its records`,
        )
      upstream.add(from)
    }
  }
  return [...upstream].filter(({ kind }) => kind === 'source')
}

function feedsBroadcast(node: LogicalNode, nodes: readonly LogicalNode[]): boolean {
  const reached = new Set([node.index])
  for (const { index, inputs } of nodes) {
    const connected = inputs.filter(({ from }) => reached.has(from.index))
    if (connected.some(({ partitioning }) => partitioning === 'broadcast')) return true
    if (connected.length > 0) reached.add(index)
  }
  return false
}
