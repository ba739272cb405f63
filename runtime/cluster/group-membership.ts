import { createNonce } from '../../state/checkpoint-store/files/names.ts'
import type { Group } from '../../core/spi/cluster.ts'
import type { Backoff } from '../../core/util/backoff.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { Wakeup } from '../../core/util/wakeup.ts'
import type { Generations } from './generations.ts'
import { decideRebalance, type Assignment, type Subscription, type StorageView } from './rebalance.ts'

/** Much shorter than the session timeout requires, because heartbeats also detect that a rebalance has begun. */
const HEARTBEAT_INTERVAL_MS = 200
const PROBE_DIRECTORY = 'probes'

type MemberStatus = Omit<Subscription, keyof StorageView>

/** One process's participation in the rebalances of its job's group. */
export class GroupMembership {
  private readonly probes: string[] = []
  private readonly wakeup = new Wakeup()
  private isRebalanceRequested = false
  private hasReachedStorage = false

  constructor(
    private readonly group: Group<Subscription, Assignment>,
    private readonly generations: Generations,
    private readonly getStatus: () => MemberStatus,
    /** Retries during an outage of checkpoint storage, once that has been reached. If absent, an outage is an error. */
    private readonly storageBackoff?: Backoff,
  ) {}

  /** Joins one rebalance. Throws `CLUSTER_MISMATCH` if this process is incompatible with the running members. */
  async rebalance(): Promise<Assignment> {
    const assignment = await this.group.rebalance(() => this.getSubscription(), decideRebalance)
    void this.deleteProbes()
    if (assignment.refusal === undefined) return assignment
    throw new MillraceError('CLUSTER_MISMATCH', `This process cannot join the job's cluster: ${assignment.refusal}`)
  }

  /**
   * Sends heartbeats, and calls `onAssignment` after each rebalance. Rejects when the process has left, and never
   * resolves.
   */
  async run(onAssignment: (assignment: Assignment) => void): Promise<never> {
    const timer = setInterval(this.wakeup.notify, HEARTBEAT_INTERVAL_MS)
    try {
      for (;;) {
        onAssignment(await this.rebalance())
        do await this.wakeup.wait()
        while (!this.isRebalanceRequested && (await this.group.heartbeat()))
      }
    } finally {
      clearInterval(timer)
    }
  }

  requestRebalance(): void {
    this.isRebalanceRequested = true
    this.wakeup.notify()
  }

  async leave(): Promise<void> {
    await this.group.leave()
    await this.deleteProbes()
  }

  private async getSubscription(): Promise<Subscription> {
    const probe = `${PROBE_DIRECTORY}/${createNonce()}`
    this.probes.push(probe)
    for (this.storageBackoff?.reset(); ;) {
      try {
        const report = await this.createSubscription(probe)
        this.hasReachedStorage = true
        return report
      } catch (error) {
        if (!this.storageBackoff || !this.hasReachedStorage) throw error
        await this.storageBackoff.waitBeforeRetry(error)
      }
    }
  }

  private async createSubscription(probe: string): Promise<Subscription> {
    const { storage, location } = this.generations.home
    // Read before the storage, so that a status that reports finished work comes with the generation that the work
    // wrote.
    this.isRebalanceRequested = false
    const news = this.getStatus()
    await storage.create(probe, new Uint8Array())
    const [probesSeen, generation] = await Promise.all([storage.list(PROBE_DIRECTORY), this.generations.readNewest()])
    return { ...news, location, generation, probe, probesSeen }
  }

  private async deleteProbes(): Promise<void> {
    await Promise.allSettled(this.probes.splice(0).map((name) => this.generations.home.storage.delete(name)))
  }
}
