import { setTimeout as sleep } from 'node:timers/promises'
import { getErrorMessage } from '../../../core/util/errors.ts'
import { Cluster, type ClusterContext } from '../client/cluster.ts'
import { Coordinator } from '../client/coordinator.ts'
import { commitGroupOffsets } from '../client/group-offsets.ts'
import { getPartitionName, type PartitionOffset } from '../client/partitions.ts'

const COMMIT_INTERVAL_MS = 1000

/** Copies checkpointed offsets to a consumer group. Only lag tools read them, so a failure is only a warning. */
export class GroupCommitter {
  private readonly group: Coordinator
  private readonly committedOffsets = new Map<string, number>()
  private latest: PartitionOffset[] = []
  private isSending = false
  private hasWarned = false

  constructor(
    private readonly cluster: Cluster,
    groupId: string,
    private readonly context: ClusterContext,
  ) {
    this.group = new Coordinator(cluster, 'group', groupId)
  }

  commitAsync(offsets: PartitionOffset[]): void {
    this.latest = offsets
    if (!this.isSending) void this.runCommitLoop()
  }

  async close(): Promise<void> {
    if (this.getUncommittedOffsets().length === 0 || this.hasWarned) return
    await Cluster.runAtShutdown(this.context, (cluster) =>
      this.commitOffsets(new Coordinator(cluster, 'group', this.group.key)),
    )
  }

  private getUncommittedOffsets(): PartitionOffset[] {
    return this.latest.filter((entry) => this.committedOffsets.get(getPartitionName(entry)) !== entry.offset)
  }

  private async runCommitLoop(): Promise<void> {
    const { signal, log } = this.cluster
    this.isSending = true
    try {
      while (this.getUncommittedOffsets().length > 0) {
        await this.commitOffsets(this.group)
        await sleep(COMMIT_INTERVAL_MS, undefined, { signal })
      }
    } catch (error) {
      if (signal.aborted) return
      if (!this.hasWarned)
        log.warn({}, `${getErrorMessage(error)}. The job continues, but lag tools will not see its progress`)
      this.hasWarned = true
      await sleep(30 * COMMIT_INTERVAL_MS, undefined, { signal }).catch(() => {})
    }
    this.isSending = false
  }

  private commitOffsets(group: Coordinator): Promise<void> {
    return group.cluster.retry(async () => {
      const offsets = this.getUncommittedOffsets()
      await commitGroupOffsets(group, offsets)
      for (const entry of offsets) this.committedOffsets.set(getPartitionName(entry), entry.offset)
    })
  }
}
