import { randomUUID } from 'node:crypto'
import pLimit from 'p-limit'
import type { GroupRows, GroupWrite, Rows, StampedRows, StateStore } from '../../../core/spi/backend.ts'
import { getCapabilities } from '../../../core/util/capabilities.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import type { ReadGroup } from '../../checkpoint-store/layers/read.ts'
import { CountLimit } from '../../keyed/count-limit.ts'
import { formatPartialVersion, type GroupVersion, parseGroupVersion } from './versions.ts'
import { RowReader } from '../../../core/util/rows.ts'

export interface ReplicaOptions {
  readonly store: StateStore
  /** The key groups of this subtask. */
  readonly groups: readonly number[]
  /** The version of each key group as of the claim, indexed by key group. */
  readonly versions: readonly string[]
  readonly versionPrefix: string
  readonly readGroup: ReadGroup
  readonly log: Logger
}

/** A linked list of a confirmed version and the versions that writes in flight will replace it with. */
interface VersionNode {
  readonly stamp: string | undefined
  next?: VersionNode
}

interface Conflict {
  readonly group: number
  readonly found: string | undefined
}

const NO_ROWS = Buffer.alloc(0)
/** Small enough that a store's temporary objects are collected in the young generation. */
const MAX_CALL_BYTES = 64 * 1024
/** Each restore holds a key group in memory, so large key groups are restored one at a time. */
const MAX_CONCURRENT_RESTORES = 4
const MAX_RESTORING_BYTES = 4 * 2 ** 20
/** A previous owner may still be completing its last writes. */
const MAX_RESTORE_ATTEMPTS = 10
const VERIFY_INTERVAL_MS = 5000

/** Keeps a subtask's key groups in a store consistent with the committed checkpoints, and detects divergence. */
export class StoreReplica {
  /** The last version that the store confirmed, indexed by key group. */
  private readonly confirmedNodes: VersionNode[] = []
  private readonly ownVersion: GroupVersion
  private readonly writeIdPrefix = randomUUID().slice(0, 8)
  private writeCount = 0
  private verifiedAt = performance.now()
  private applying: Promise<void> = Promise.resolve()

  private constructor(private readonly options: ReplicaOptions) {
    this.ownVersion = parseGroupVersion(options.versionPrefix)!
  }

  /** Restores the store to the claim's checkpoint. A key group that is up to date costs only a read of its version. */
  static async open(options: ReplicaOptions): Promise<StoreReplica> {
    const replica = new StoreReplica(options)
    await replica.restore()
    return replica
  }

  /**
   * Reads rows and verifies their versions. A field that a concurrent `apply` changes may have its old or new value.
   */
  async read(requests: readonly GroupRows[]): Promise<Rows[]> {
    const oldestAllowed = requests.map(({ group }) => this.confirmedNodes[group])
    const replies = await this.options.store.read(requests)
    return replies.map((reply, index) => this.checkVersion(requests[index]!.group, reply, oldestAllowed[index]))
  }

  /** Yields the fields of `group` in pages, and verifies the version of each page. */
  async *scanFields(group: number): AsyncIterable<Rows> {
    let oldestAllowed = this.confirmedNodes[group]
    for await (const page of this.options.store.scan(group, { fieldsOnly: true })) {
      yield this.checkVersion(group, page, oldestAllowed)
      oldestAllowed = this.confirmedNodes[group]
    }
  }

  /**
   * Writes the `changes` of a committed checkpoint. Calls take effect in order; after a failure, all later calls fail.
   */
  apply(checkpointId: number, changes: readonly GroupRows[]): Promise<void> {
    this.applying = this.applying.then(() => this.applyNow(checkpointId, changes))
    return this.applying
  }

  private checkVersion(group: number, { stamp: version, rows }: StampedRows, oldestAllowed?: VersionNode): Rows {
    let node = oldestAllowed
    while (node && node.stamp !== version) node = node.next
    if (!node) throw this.createConflictError({ group, found: version })
    return rows
  }

  private async applyNow(checkpointId: number, changes: readonly GroupRows[]): Promise<void> {
    const target = this.options.versionPrefix + checkpointId
    const transfers = changes
      .filter(({ rows }) => rows.length > 0)
      .map(
        ({ group, rows }) =>
          new Transfer(group, rows, parseGroupVersion(this.confirmedNodes[group]!.stamp)!.checkpointId, target),
      )
    const conflict = await this.write(transfers)
    if (conflict) throw this.createConflictError(conflict)
    if (performance.now() - this.verifiedAt < VERIFY_INTERVAL_MS) return
    // Other processes read the store too, so data loss must be detected even in key groups that the job does not read.
    this.verifiedAt = performance.now()
    await this.read(this.createVersionRequests())
  }

  private async restore(): Promise<void> {
    const { store, groups, versions, log } = this.options
    const replies = await store.read(this.createVersionRequests())
    groups.forEach((group, index) => this.setInitialVersion(group, replies[index]!.stamp))
    const staleGroups = groups.filter((group) => this.confirmedNodes[group]!.stamp !== versions[group])
    if (staleGroups.length === 0) return
    log.debug({ keyGroups: staleGroups.length }, 'Bringing the state store up to date from the checkpoint')
    const limit = pLimit(1)
    const groupLimit = new CountLimit(MAX_RESTORING_BYTES, 1)
    try {
      await limit.map(staleGroups, async (group) => {
        groupLimit.addSample(1, await this.restoreGroup(group))
        limit.concurrency = Math.min(groupLimit.maxCount, MAX_CONCURRENT_RESTORES)
      })
    } finally {
      limit.clearQueue()
    }
  }

  /** Returns the number of bytes written. */
  private async restoreGroup(group: number): Promise<number> {
    const { versions, readGroup } = this.options
    for (let attempt = 1; ; attempt++) {
      const storedVersion = parseGroupVersion(this.confirmedNodes[group]!.stamp)
      const since = storedVersion?.lineage === this.ownVersion.lineage ? storedVersion.checkpointId : undefined
      // A key group that is ahead of the checkpoint, as after checkpoints were restored from a backup, is replaced.
      const isBehind = since !== undefined && since < parseGroupVersion(versions[group])!.checkpointId!
      const { rows, whole } = await readGroup(group, isBehind ? since : undefined)
      const conflict = await this.write([new Transfer(group, rows, whole ? undefined : since, versions[group]!)])
      if (!conflict) return rows.length
      if (attempt === MAX_RESTORE_ATTEMPTS) throw this.createConflictError(conflict)
      this.setInitialVersion(group, conflict.found)
    }
  }

  private setInitialVersion(group: number, version: string | undefined): void {
    if (this.isFromSuccessor(parseGroupVersion(version))) throw this.createConflictError({ group, found: version })
    this.confirmedNodes[group] = { stamp: version }
  }

  /** Each write expects the version of the previous one, so a lost write causes a conflict. */
  private async write(transfers: readonly Transfer[]): Promise<Conflict | undefined> {
    const pending = [...transfers]
    const { writeCallBytes = MAX_CALL_BYTES } = getCapabilities(this.options.store)
    while (pending.length > 0) {
      const sent: Transfer[] = []
      const writes: GroupWrite[] = []
      for (let bytes = 0; bytes < writeCallBytes && pending.length > 0; bytes += writes.at(-1)!.rows.length) {
        sent.push(pending.shift()!)
        writes.push(this.createNextWrite(sent.at(-1)!))
      }
      const versions = await this.options.store.write(writes)
      for (const [index, transfer] of sent.entries()) {
        const { group, target } = transfer
        const found = versions[index]
        const node = this.confirmedNodes[group]!.next!
        if (found !== node.stamp && found !== target) return { group, found }
        this.confirmedNodes[group] = found === node.stamp ? node : (node.next = { stamp: found })
        if (found !== target) pending.push(transfer)
      }
    }
    return undefined
  }

  private createNextWrite(transfer: Transfer): GroupWrite {
    const { group, since, target } = transfer
    const nextRows = transfer.createNextWrite()
    const node = this.confirmedNodes[group]!
    const version = transfer.isDone
      ? target
      : formatPartialVersion(this.options.versionPrefix, since, `${this.writeIdPrefix}.${++this.writeCount}`)
    node.next = { stamp: version }
    return { group, ...nextRows, expectedStamp: node.stamp, stamp: version }
  }

  private createVersionRequests(): GroupRows[] {
    return this.options.groups.map((group) => ({ group, rows: NO_ROWS }))
  }

  private isFromSuccessor(version: GroupVersion | undefined): boolean {
    return version?.lineage === this.ownVersion.lineage && version.owner > this.ownVersion.owner
  }

  private createConflictError({ group, found }: Conflict): MillraceError {
    const version = parseGroupVersion(found)
    if (this.isFromSuccessor(version)) {
      return new MillraceError(
        'FENCED',
        `A later run of this job has written key group ${group} in the state store, so this one stops. To run both, ` +
          'give them different job names',
      )
    }
    if (version && version.lineage !== this.ownVersion.lineage) {
      return new MillraceError(
        'BACKEND_FAILED',
        `Key group ${group} holds state from other checkpoints: another deployment of this job uses this store. ` +
          'Stop it, or give each its own store or job name',
      )
    }
    return new MillraceError(
      'STALE_STATE',
      `The state store has ${found === undefined ? 'lost' : 'an old copy of'} key group ${group}, as after a flush, ` +
        'an eviction or a failover. It is rebuilt from the last checkpoint',
    )
  }
}

/** The limits of one write, which a store applies atomically and so blocks its other clients. */
const MAX_WRITE_ROWS = 4000
const MAX_WRITE_BYTES = 1024 * 1024

/** Splits the rows for one key group into writes of bounded size. */
class Transfer {
  private readonly reader: RowReader
  private isStarted = false

  constructor(
    readonly group: number,
    rows: Rows,
    /** The rows are the changes after this checkpoint. Undefined if they replace the entire key group. */
    readonly since: number | undefined,
    /** The version of the key group after the last write. */
    readonly target: string,
  ) {
    // A Buffer that has crossed threads arrives as a plain Uint8Array.
    this.reader = new RowReader(Buffer.from(rows.buffer, rows.byteOffset, rows.length))
  }

  get isDone(): boolean {
    return this.reader.valueEnd === this.reader.rows.length
  }

  createNextWrite(): { rows: Rows; replace: boolean } {
    const { reader } = this
    const start = reader.valueEnd
    let count = 0
    while (count < MAX_WRITE_ROWS && reader.valueEnd - start < MAX_WRITE_BYTES && reader.next()) count++
    const replace = !this.isStarted && this.since === undefined
    this.isStarted = true
    return { rows: reader.rows.subarray(start, reader.valueEnd), replace }
  }
}
