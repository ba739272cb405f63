// An assignment has, at each element's index, the index of its subtask.

/** At an unchanged parallelism, elements move only if the highest load falls to this share of what it was. */
const MAX_LOAD_RATIO = 0.9

/**
 * Assigns the heaviest element first, each to the subtask with the lowest load, and to the first from `firstSubtask` on
 * if loads are equal. Elements of weight 0 then even out the counts, so that they alone are assigned round-robin.
 */
export function balanceByWeight(weights: readonly number[], parallelism: number, firstSubtask = 0): number[] {
  const subtasks = Array.from({ length: parallelism }, (_, index) => ({ index, load: 0, count: 0 }))
  const rotated = subtasks.map((_, index) => subtasks[(firstSubtask + index) % parallelism]!)
  const assignment = weights.map(() => 0)
  for (const [element, weight] of [...weights.entries()].sort(([, a], [, b]) => b - a)) {
    const subtask =
      weight > 0
        ? rotated.reduce((best, other) => (other.load < best.load ? other : best))
        : subtasks.reduce((best, other) => (other.count < best.count ? other : best))
    subtask.load += weight
    subtask.count++
    assignment[element] = subtask.index
  }
  return assignment
}

/** Whether `proposed` lowers the highest load enough to replace `current`. */
export function isBetterBalanced(
  weights: readonly number[],
  proposed: readonly number[],
  current: readonly number[],
): boolean {
  return getMaxLoad(weights, proposed) < MAX_LOAD_RATIO * getMaxLoad(weights, current)
}

function getMaxLoad(weights: readonly number[], assignment: readonly number[]): number {
  const loads = new Map<number, number>()
  assignment.forEach((subtask, element) => loads.set(subtask, (loads.get(subtask) ?? 0) + weights[element]!))
  return Math.max(0, ...loads.values())
}
