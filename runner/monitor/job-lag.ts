import { isRepartitionSourceId } from '../../runtime/cluster/repartition-source.ts'
import type { SubtaskMetrics } from '../../runtime/task/protocol.ts'
import type { JobFigures, PartitionView } from '../dashboard/page/api.ts'
import { sum } from './sum.ts'

export function listPartitionViews({ subtask, operators }: SubtaskMetrics): PartitionView[] {
  return operators.flatMap(({ name: source, partitions }) =>
    partitions.map((partition) => ({ ...partition, source, subtask, isRepartition: isRepartitionSourceId(source) })),
  )
}

/** Every subtask of a cluster reads all partitions of a broadcast input. The one that is furthest behind is kept. */
export function removeDuplicatePartitions(partitions: readonly PartitionView[]): PartitionView[] {
  const groups = Map.groupBy(partitions, ({ source, name }) => JSON.stringify([source, name]))
  return Array.from(groups.values(), (views) =>
    views.reduce((worst, view) => ((view.lag ?? Infinity) > (worst.lag ?? Infinity) ? view : worst)),
  )
}

/** `isComplete` is whether `partitions` has those of every subtask. */
export function sumLags(
  partitions: readonly PartitionView[],
  isComplete: boolean,
): Pick<JobFigures, 'lag' | 'isLagPartial' | 'repartitionLag'> {
  const inputs = partitions.filter(({ isRepartition }) => !isRepartition)
  const isLagPartial = !isComplete || inputs.some(({ lag, caughtUp }) => lag === undefined && !caughtUp)
  const lag = sumKnownLags(inputs)
  return {
    // "At least 0" says nothing.
    lag: isLagPartial && lag === 0 ? undefined : lag,
    isLagPartial,
    repartitionLag: sumKnownLags(partitions.filter(({ isRepartition }) => isRepartition)),
  }
}

function sumKnownLags(partitions: readonly PartitionView[]): number | undefined {
  const lags = partitions.flatMap(({ lag }) => lag ?? [])
  return lags.length > 0 ? sum(lags) : undefined
}
