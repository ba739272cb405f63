import { descendsFrom } from '../../state/checkpoint-store/origin.ts'
import { assignSubtasks, type SubtaskOwner } from './assignment.ts'
import { canResumeIn } from './reconfiguration.ts'
import { describeDifference, type Dataflow } from './dataflow.ts'
import { isCluster, type Generation } from './generations.ts'

// The group protocol: subscriptions, assignments and the function between them. Any process may be the group leader,
// even a new one that is about to be rejected, so the result depends only on the subscriptions. Both types are sent as
// JSON to members that may run another version, so their property names and values are fixed.

/** A process's current view of its checkpoint storage. */
export interface StorageView {
  readonly location: string
  readonly generation: Generation
  /** A file that it wrote for this rebalance, and all such files that it then listed. */
  readonly probe: string
  readonly probesSeen: readonly string[]
}

export interface MemberSubscription extends SubtaskOwner {
  readonly dataflow: Dataflow
  /** The id of the savepoint given by `--from-savepoint`. */
  readonly savepointId?: string
  /** Whether it is performing a `MemberAction`. */
  readonly isBusy: boolean
  /** The subtasks that it knows to have reached the end of their input, under that record of the generations. */
  readonly finished: { readonly record: number; readonly subtasks: readonly number[] }
}

export interface Subscription extends StorageView {
  /** Absent for an observer, such as a tool, which runs no subtasks. */
  readonly member?: MemberSubscription
  /** Set by an observer that requests the job to be drained and paused. */
  readonly wantsPause?: boolean
}

/**
 * Job-wide work, which one member performs while no subtask runs. `cut` is the protocol's name for a reconfiguration.
 */
export type MemberAction = 'cut' | 'drain' | 'end'

export interface Assignment {
  /** How the process differs from the running members. It must leave. */
  readonly refusal?: string
  readonly members: number
  readonly generation: Generation
  readonly subtasks: readonly number[]
  readonly finished: readonly number[]
  readonly task?: MemberAction
  readonly hasEnded?: boolean
}

type SubscriptionWithMember = Subscription & { readonly member: MemberSubscription }

export function decideRebalance(subscriptions: readonly Subscription[]): Assignment[] {
  const candidates = subscriptions.filter(
    (subscription): subscription is SubscriptionWithMember => subscription.member !== undefined,
  )
  const [referenceMember] = candidates.toSorted(
    (a, b) => getReferencePriority(b.member) - getReferencePriority(a.member),
  )
  const rejectionReasons = subscriptions.map(
    (subscription) => referenceMember && findRejectionReason(subscription, referenceMember),
  )
  const admitted = subscriptions.filter((_, index) => rejectionReasons[index] === undefined)
  const members = candidates.filter((subscription) => admitted.includes(subscription)).map(({ member }) => member)
  const generation = admitted
    .map((subscription) => subscription.generation)
    .reduce((a, b) => (b.record > a.record ? b : a))
  const finished = members.flatMap((member) =>
    member.finished.record === generation.record ? member.finished.subtasks : [],
  )
  const common: Assignment = { members: members.length, generation, subtasks: [], finished: [...new Set(finished)] }
  const wantsPause = admitted.some((subscription) => subscription.wantsPause)
  const assignments = referenceMember ? assignWork(members, referenceMember.member, common, wantsPause) : []
  return subscriptions.map(({ member }, index) => ({
    ...common,
    ...(member && assignments[members.indexOf(member)]),
    refusal: rejectionReasons[index],
  }))
}

/** Returns the assignments in the order of `members`. A member with none stops all its subtasks. */
function assignWork(
  members: readonly MemberSubscription[],
  referenceMember: MemberSubscription,
  { generation, finished }: Assignment,
  wantsPause: boolean,
): Partial<Assignment>[] {
  const { dataflow, savepointId } = referenceMember
  if (generation.phase === 'ended' && members.some((member) => member.finished.record === generation.record - 1)) {
    return members.map(() => ({ hasEnded: true }))
  }
  if (members.some(({ isBusy }) => isBusy)) return []
  const assignWhenIdle = (task: MemberAction): Partial<Assignment>[] =>
    members.some(({ running }) => running.length > 0)
      ? []
      : members.map((member) => (member === referenceMember ? { task } : {}))
  if (!isCluster(generation) || !canResumeIn(generation, dataflow, savepointId)) return assignWhenIdle('cut')
  if (wantsPause) return generation.phase === 'drained' ? [] : assignWhenIdle('drain')
  if (generation.phase !== 'open') return assignWhenIdle('cut')
  if (finished.length === dataflow.parallelism) return assignWhenIdle('end')
  return assignSubtasks(dataflow.parallelism, members).map((subtasks) => ({
    subtasks: subtasks.filter((subtask) => !finished.includes(subtask)),
  }))
}

function getReferencePriority({ isEstablished, running }: MemberSubscription): number {
  return (isEstablished ? 2 : 0) + (running.length > 0 ? 1 : 0)
}

function findRejectionReason(subscription: Subscription, referenceMember: SubscriptionWithMember): string | undefined {
  if (subscription.member?.isEstablished && referenceMember.member.isEstablished) return undefined
  // Each process wrote its probe before listing, so in shared storage at least one has seen the other's.
  if (
    !subscription.probesSeen.includes(referenceMember.probe) &&
    !referenceMember.probesSeen.includes(subscription.probe)
  ) {
    return (
      `its checkpoint storage, ${subscription.location}, is not shared with the running members, who use ` +
      `${referenceMember.location}. Give all of them one volume or bucket`
    )
  }
  if (!subscription.member) return undefined
  const { dataflow, savepointId } = subscription.member
  const isRestored =
    savepointId === undefined ||
    savepointId === referenceMember.member.savepointId ||
    descendsFrom(referenceMember.generation.lineage, savepointId)
  const difference = isRestored
    ? describeDifference(dataflow, referenceMember.member.dataflow)
    : 'it is to start from a savepoint that the running members did not'
  return difference && `${difference}. To change the job, stop all of its members first`
}
