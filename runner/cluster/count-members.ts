import type { ClusterServices, ClusterServicesContext } from '../../core/spi/cluster.ts'
import type { Generations } from '../../runtime/cluster/generations.ts'
import { GroupMembership } from '../../runtime/cluster/group-membership.ts'
import type { Assignment, Subscription } from '../../runtime/cluster/rebalance.ts'
import { withResources } from '../resources.ts'

/** Joins one rebalance of the job's group as an observer, and returns the number of running members. */
export function countMembers(
  clusterServices: ClusterServices,
  context: ClusterServicesContext,
  generations: Generations,
  sessionTimeoutMs: number,
): Promise<number> {
  return withResources(async (resources) => {
    const group = await clusterServices.openGroup<Subscription, Assignment>(
      { ...context, signal: resources.signal },
      sessionTimeoutMs,
    )
    const membership = new GroupMembership(group, generations, () => ({}))
    resources.add({ close: () => membership.leave() })
    return (await membership.rebalance()).members
  })
}
