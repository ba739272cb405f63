import type { PlanNode } from '../../plan/execution-plan.ts'
import { listTimedDownstreamNodes } from '../../plan/topology.ts'

type NodeDraft = PlanNode & { isChained: boolean; eventTime?: PlanNode['eventTime'] }

/**
 * Decides how each `assignTimestamps` generates watermarks. One that is chained to a source, whose own event time
 * nothing else uses, drives the watermarks of that source's partitions. Any other heads an operator chain.
 */
export function planAssignedTime(nodes: readonly NodeDraft[]): void {
  for (const node of nodes) {
    if (node.assignedTime === undefined) continue
    let source: NodeDraft = node
    while (source.isChained) source = source.inputs[0]!.from
    const usesSourceTime = (other: PlanNode): boolean =>
      other !== node && Boolean(other.usesTimers || other.assignedTime)
    const isSourceTimeUsed = listTimedDownstreamNodes(source, (other) => other !== node).some(usesSourceTime)
    if (source.eventTime === undefined || isSourceTimeUsed) node.isChained = false
    else {
      const { maxOutOfOrdernessMs } = node.assignedTime
      source.eventTime = { ...source.eventTime, maxOutOfOrdernessMs, isDeclared: true, isAssignedDownstream: true }
    }
  }
}
