import { once } from 'node:events'
import type { Group } from '../../core/spi/cluster.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { Backoff } from '../../core/util/backoff.ts'
import { GroupMembership } from './group-membership.ts'
import type { Dataflow } from './dataflow.ts'
import { isCluster, type ClusterGeneration, type Generation, type Generations } from './generations.ts'
import type { MemberSubscription, Assignment, Subscription, MemberAction } from './rebalance.ts'

/** Runs a member's work on other threads, so that no handler can delay its heartbeats. */
export interface WorkerPool {
  /** Resolves to whether the subtask reached the end of its input. Losing it to another owner is no error. */
  runTask(generation: ClusterGeneration, subtask: number, stop: AbortSignal): Promise<boolean>
  /** Resolves normally if another process supersedes `generation`. */
  perform(task: MemberAction, generation: Generation): Promise<void>
}

export interface MemberSetup {
  readonly group: Group<Subscription, Assignment>
  readonly generations: Generations
  readonly workerPool: WorkerPool
  readonly dataflow: Dataflow
  readonly savepointId: string | undefined
  readonly storageBackoff: Backoff
  readonly log: Logger
  /** Aborting it hands the member's subtasks over, each after a final checkpoint. */
  readonly stop: AbortSignal
}

/**
 * One process of a cluster. It starts work only on an assignment, and requests a rebalance whenever work ends. A fenced
 * subtask therefore restarts only if the group still assigns it to this member.
 */
export class Member {
  /** Whether the last rebalance distributed the subtasks, as opposed to waiting for a reconfiguration. */
  hasAssignment = false
  private readonly membership: GroupMembership
  private readonly tasks = new Map<number, { record: number; stop: AbortController }>()
  private readonly pendingWork = new Set<Promise<void>>()
  private readonly leaving = new AbortController()
  private finished: MemberSubscription['finished'] = { record: -1, subtasks: [] }
  private isBusy = false
  private failure: { error: unknown } | undefined
  private lastLoggedAssignment = ''

  constructor(private readonly setup: MemberSetup) {
    this.membership = new GroupMembership(
      setup.group,
      setup.generations,
      () => ({ member: this.createSubscription() }),
      setup.storageBackoff,
    )
  }

  /** Resolves when `stop` aborts, or when the whole job has ended. */
  async run(): Promise<void> {
    const shutdown = AbortSignal.any([this.setup.stop, this.leaving.signal])
    this.membership.run((assignment) => shutdown.aborted || this.onAssignment(assignment)).catch(this.fail)
    if (!shutdown.aborted) await once(shutdown, 'abort')
    for (const { stop } of this.tasks.values()) stop.abort()
    await Promise.all(this.pendingWork)
    const { failure } = this
    await this.membership.leave()
    if (failure) throw failure.error
  }

  private createSubscription(): MemberSubscription {
    const { group, dataflow, savepointId } = this.setup
    const { isBusy, finished } = this
    return { dataflow, savepointId, isEstablished: group.isMember, running: [...this.tasks.keys()], isBusy, finished }
  }

  private onAssignment({ generation, subtasks, finished, task, hasEnded, members }: Assignment): void {
    if (hasEnded) return this.leaving.abort()
    this.hasAssignment = isCluster(generation) && generation.phase === 'open' && task === undefined
    this.recordFinished(generation.record, finished)
    this.logAssignment(subtasks, members)
    for (const [subtask, { record, stop }] of this.tasks) {
      if (record !== generation.record || !subtasks.includes(subtask)) stop.abort()
    }
    for (const subtask of subtasks) {
      const isDone = this.tasks.has(subtask) || this.finished.subtasks.includes(subtask)
      if (!isDone) this.trackWork(this.runTask(generation as ClusterGeneration, subtask))
    }
    if (task && !this.isBusy) this.trackWork(this.perform(task, generation))
  }

  private async runTask(generation: ClusterGeneration, subtask: number): Promise<void> {
    const stop = new AbortController()
    this.tasks.set(subtask, { record: generation.record, stop })
    const hasFinished = await this.setup.workerPool
      .runTask(generation, subtask, stop.signal)
      .finally(() => this.tasks.delete(subtask))
    if (hasFinished) this.recordFinished(generation.record, [subtask])
  }

  private async perform(task: MemberAction, generation: Generation): Promise<void> {
    this.isBusy = true
    await this.setup.workerPool.perform(task, generation).finally(() => (this.isBusy = false))
  }

  private trackWork(pendingWork: Promise<void>): void {
    const tracked = pendingWork.catch(this.fail).then(() => {
      this.pendingWork.delete(tracked)
      if (!this.leaving.signal.aborted && !this.setup.stop.aborted) this.membership.requestRebalance()
    })
    this.pendingWork.add(tracked)
  }

  private recordFinished(record: number, subtasks: readonly number[]): void {
    if (record < this.finished.record) return
    const known = record === this.finished.record ? this.finished.subtasks : []
    this.finished = { record, subtasks: [...new Set([...known, ...subtasks])] }
  }

  private logAssignment(subtasks: readonly number[], members: number): void {
    const message = `This member runs ${subtasks.length} of ${this.setup.dataflow.parallelism} subtasks`
    const summary = JSON.stringify([subtasks, members])
    if (summary !== this.lastLoggedAssignment) this.setup.log.info({ subtasks, members }, message)
    this.lastLoggedAssignment = summary
  }

  private readonly fail = (error: unknown): void => {
    this.failure ??= { error }
    this.leaving.abort()
  }
}
