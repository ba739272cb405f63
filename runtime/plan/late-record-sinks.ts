import { findCommitLog } from '../../core/graph/commit-log.ts'
import type { GraphBuilder } from '../../core/graph/graph.ts'
import type { LogicalNode } from '../../core/graph/node.ts'
import type { LateRecordSinkFactory } from '../../core/spi/late-records.ts'
import { defineOperator } from '../operators/definition.ts'
import { LATE_RECORDS_TAG } from '../time/late-records.ts'

/**
 * Adds a sink after each window and join whose late records the job neither reads nor drops. `factory` defaults to the
 * `lateRecordSink` of the first connector that has one. If there is none, no sink is added.
 */
export function addLateRecordSinks(builder: GraphBuilder, jobName: string, factory?: LateRecordSinkFactory): void {
  const createSink =
    factory ?? builder.nodes.find(({ connector }) => connector?.lateRecordSink)?.connector?.lateRecordSink
  if (!createSink) return
  for (const from of builder.nodes.filter((node) => needsLateRecordSink(node, builder.nodes))) {
    const connector = createSink({ jobName, commitLogKind: findCommitLog(builder.nodes)?.kind })
    builder.addNode({ kind: 'sink', id: `${LATE_RECORDS_TAG}-${from.name}`, states: connector.state, connector }, [
      [{ from, tag: LATE_RECORDS_TAG, partitioning: 'forward' }],
    ])
  }
}

/** Whether a logical node or plan node was added by `addLateRecordSinks`. */
export function isLateRecordSink({ inputs }: { readonly inputs: readonly { readonly tag?: string }[] }): boolean {
  return inputs[0]?.tag === LATE_RECORDS_TAG
}

function needsLateRecordSink(node: LogicalNode, nodes: readonly LogicalNode[]): boolean {
  const { latePolicy } = defineOperator(node)
  if (latePolicy === undefined || latePolicy.drops) return false
  if (latePolicy.tag === undefined) return true
  return !nodes.some(({ inputs }) => inputs.some(({ from, tag }) => from === node && tag === latePolicy.tag))
}
