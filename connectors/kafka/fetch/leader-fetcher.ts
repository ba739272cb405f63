import type { Fetch } from '../client/apis/records.ts'
import type { Cluster } from '../client/cluster.ts'
import { BrokerError, checkErrorCode } from '../client/errors.ts'
import { describePartition, getPartitionName } from '../client/partitions.ts'
import type { ResponseOf } from '../client/wire.ts'
import { splitBatches } from '../records/batch.ts'
import { loadBatchCodecs } from '../records/codecs/index.ts'
import { filterCommittedBatches } from '../records/committed.ts'
import { NO_LEADER_EPOCH, type MemoryBudget, type PartitionBuffer } from './partition-buffer.ts'
import { FetchSession, selectFetchApi, type FetchPartition } from './session.ts'

type FetchedTopic = ResponseOf<typeof Fetch>['topics'][number]
type FetchedPartition = FetchedTopic['partitions'][number]

export interface LeaderFetcherOwner {
  readonly cluster: Cluster
  readonly budget: MemoryBudget
  /** The rack to send, or an empty string to fetch from leaders. */
  readonly rack: string
  /** The `maxBytes` to request for the partition, or 0 while its buffer is full. */
  getMaxFetchBytes(buffer: PartitionBuffer): number
  onFetched(buffer: PartitionBuffer): void
  onConfirmedEmpty(buffer: PartitionBuffer, requestedAt: number): void
  /** The leader has named a replica that is nearer. The partition is no longer fetched here. */
  onPreferredReplica(buffer: PartitionBuffer, node: number, leaderEpoch: number): void
  /** The partition is no longer fetched here. */
  onFetchError(buffer: PartitionBuffer, error: unknown): void
}

const LONG_POLL_MS = 500
const BLOCKED_POLL_MS = 25

/** Keeps one fetch in flight to one broker, for the partitions that it leads or is the preferred replica of. */
export class LeaderFetcher {
  /** Maps each buffer to its leader epoch. The most recently served come last, for fairness. */
  private readonly buffers = new Map<PartitionBuffer, number>()
  /** By topic id and partition, and by partition name for the versions of Fetch that have no ids. */
  private readonly buffersByKey = new Map<string, PartitionBuffer>()
  private session = new FetchSession()
  private isRunning = false
  private capacityWaiter: { blocked: PartitionBuffer[]; wake(): void } | undefined

  constructor(
    private readonly node: number,
    private readonly owner: LeaderFetcherOwner,
  ) {}

  add(buffer: PartitionBuffer, leaderEpoch: number): void {
    this.buffers.set(buffer, leaderEpoch)
    for (const key of listKeys(buffer)) this.buffersByKey.set(key, buffer)
    this.capacityWaiter?.wake()
    if (!this.isRunning) void this.runFetchLoop()
  }

  remove(buffer: PartitionBuffer): void {
    if (!this.buffers.delete(buffer)) return
    for (const key of listKeys(buffer)) if (this.buffersByKey.get(key) === buffer) this.buffersByKey.delete(key)
  }

  /** The leader epoch under which `buffer` is fetched here, if it is. */
  getLeaderEpoch(buffer: PartitionBuffer): number | undefined {
    return this.buffers.get(buffer)
  }

  /** Resumes fetching if a blocked partition has buffer capacity again. */
  resume(): void {
    if (this.capacityWaiter?.blocked.some((buffer) => this.owner.getMaxFetchBytes(buffer) > 0))
      this.capacityWaiter.wake()
  }

  private async runFetchLoop(): Promise<void> {
    this.isRunning = true
    try {
      // Lets the partitions that are added together go in one request.
      await Promise.resolve()
      while (this.buffers.size > 0) await this.fetchOnce()
      this.isRunning = false
    } catch (error) {
      this.isRunning = false
      this.session = new FetchSession()
      for (const buffer of this.buffers.keys()) this.failPartition(buffer, error)
    }
  }

  private async fetchOnce(): Promise<void> {
    let plan = this.planFetch()
    // A long poll for the idle partitions would delay the blocked ones once their buffers have been drained.
    if (plan.blocked.length > 0 && !plan.expectsRecords) {
      await this.waitForCapacity(plan.blocked, plan.requested.size > 0 ? BLOCKED_POLL_MS : LONG_POLL_MS)
      plan = this.planFetch()
    }
    const { cluster } = this.owner
    cluster.signal.throwIfAborted()
    const { requested, blocked, hasNewPartition } = plan
    if (requested.size === 0) return
    const maxWait = blocked.length > 0 || hasNewPartition ? 0 : LONG_POLL_MS
    const request = this.session.buildRequest(requested, maxWait, this.owner.rack)
    const api = selectFetchApi(this.buffers.keys())
    const requestedAt = performance.now()
    const response = await cluster.sendTo(this.node, api, request, { connectionName: 'fetch', maxWaitMs: maxWait })
    checkErrorCode(response.error, 'serve a fetch')
    this.session.onResponse(response.sessionId, requested)
    this.session.fetchSize.adaptToQuota(response.throttleTime > 0)
    await this.processResponse(response.topics, requested)
    // A session leaves out the partitions that have not changed. A throttled response leaves out all.
    if (response.throttleTime > 0) return
    for (const [buffer, { leaderEpoch }] of requested) {
      if (buffer.isAtEnd && this.buffers.get(buffer) === leaderEpoch) this.owner.onConfirmedEmpty(buffer, requestedAt)
    }
  }

  private async processResponse(
    topics: FetchedTopic[],
    requested: Map<PartitionBuffer, FetchPartition>,
  ): Promise<void> {
    // Pinned, since the first partitions may be fully consumed before the last are processed.
    const memory = topics.flatMap(({ partitions }) => partitions).find(({ records }) => records.length > 0)
      ?.records.buffer
    if (memory) this.owner.budget.pin(memory)
    try {
      for (const { name, id, partitions } of topics) {
        for (const fetched of partitions) {
          const { partition } = fetched
          const buffer = this.buffersByKey.get(
            name ? getPartitionName({ topic: name, partition }) : `${id} ${partition}`,
          )
          if (buffer && requested.has(buffer)) await this.processPartition(buffer, requested.get(buffer)!, fetched)
        }
      }
    } finally {
      if (memory) this.owner.budget.unpin(memory)
    }
  }

  private planFetch(): {
    requested: Map<PartitionBuffer, FetchPartition>
    blocked: PartitionBuffer[]
    hasNewPartition: boolean
    expectsRecords: boolean
  } {
    const requested = new Map<PartitionBuffer, FetchPartition>()
    const blocked: PartitionBuffer[] = []
    let hasNewPartition = false
    let isBehind = false
    for (const [buffer, leaderEpoch] of this.buffers) {
      const maxBytes = this.owner.getMaxFetchBytes(buffer)
      if (maxBytes === 0) {
        blocked.push(buffer)
        continue
      }
      requested.set(buffer, { offset: buffer.fetchOffset, maxBytes, leaderEpoch })
      if (buffer.lastStableOffset === undefined) hasNewPartition = true
      else if (buffer.fetchOffset < buffer.lastStableOffset) isBehind = true
    }
    return { requested, blocked, hasNewPartition, expectsRecords: hasNewPartition || isBehind }
  }

  private async waitForCapacity(blocked: PartitionBuffer[], timeoutMs: number): Promise<void> {
    const { promise, resolve: wake } = Promise.withResolvers<void>()
    this.capacityWaiter = { blocked, wake }
    const timer = setTimeout(wake, timeoutMs).unref()
    await promise
    clearTimeout(timer)
    this.capacityWaiter = undefined
  }

  private async processPartition(
    buffer: PartitionBuffer,
    { offset, leaderEpoch }: FetchPartition,
    fetched: FetchedPartition,
  ): Promise<void> {
    if (this.buffers.get(buffer) !== leaderEpoch) return
    if (fetched.error !== 0) {
      const action = `serve ${describePartition(buffer)} from offset ${offset}`
      return this.failPartition(buffer, new BrokerError(fetched.error, action))
    }
    if (fetched.preferredReplica >= 0 && fetched.preferredReplica !== this.node) {
      this.remove(buffer)
      return this.owner.onPreferredReplica(buffer, fetched.preferredReplica, leaderEpoch)
    }
    const batches = splitBatches(buffer, fetched.records)
    const committed = filterCommittedBatches(batches, fetched.aborted)
    await loadBatchCodecs(committed)
    // The reader may have dropped or moved the partition meanwhile.
    if (this.buffers.get(buffer) !== leaderEpoch || buffer.fetchOffset !== offset) return
    buffer.lastStableOffset = fetched.lastStableOffset
    buffer.highWatermark = fetched.highWatermark
    if (batches.length > 0) {
      buffer.append(committed)
      buffer.fetchOffset = Math.max(offset, batches.at(-1)!.nextOffset)
      buffer.lastFetchedEpoch = batches.at(-1)!.leaderEpoch
      this.buffers.delete(buffer)
      this.buffers.set(buffer, leaderEpoch)
    } else if (buffer.lastFetchedEpoch === NO_LEADER_EPOCH) buffer.lastFetchedEpoch = leaderEpoch
    this.owner.onFetched(buffer)
  }

  private failPartition(buffer: PartitionBuffer, error: unknown): void {
    this.remove(buffer)
    this.owner.onFetchError(buffer, error)
  }
}

function listKeys(buffer: PartitionBuffer): string[] {
  return [`${buffer.topicId} ${buffer.partition}`, getPartitionName(buffer)]
}
