export interface SubtaskOwner {
  /** The subtasks that it runs, those that it is stopping included. */
  readonly running: readonly number[]
  /** False for a new member, and for one that was removed from the group, whose subtasks may have been reassigned. */
  readonly isEstablished: boolean
}

/**
 * Returns the subtasks that each member is to run. The counts differ by at most one, and as few subtasks move as that
 * allows. A subtask that must move is first unassigned: its owner stops it, and the next rebalance assigns it.
 */
export function assignSubtasks(parallelism: number, members: readonly SubtaskOwner[]): number[][] {
  const owners = new Map<number, SubtaskOwner>()
  for (const member of members.toSorted((a, b) => Number(a.isEstablished) - Number(b.isEstablished))) {
    for (const subtask of member.running) owners.set(subtask, member)
  }
  const subtasks = Array.from({ length: parallelism }, (_, subtask) => subtask)
  const unassigned = subtasks.filter((subtask) => !owners.has(subtask))
  const ownedByMember = members.map((member) => subtasks.filter((subtask) => owners.get(subtask) === member))
  const byDescendingCount = ownedByMember.toSorted((a, b) => b.length - a.length)
  return ownedByMember.map((owned) => {
    const extra = byDescendingCount.indexOf(owned) < parallelism % members.length ? 1 : 0
    const quota = Math.floor(parallelism / members.length) + extra
    return [...owned.slice(0, quota), ...unassigned.splice(0, Math.max(quota - owned.length, 0))]
  })
}
