import type { CommitLog } from '../../core/spi/commit-log.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { CheckpointStorage } from '../../core/spi/storage.ts'
import { KEY_GROUPS } from '../key-groups.ts'
import { UpgradedRows } from '../migration/regroup.ts'
import { createVersionPrefix } from '../backends/replica/versions.ts'
import type { SavedState, StateUpgrade, SubtaskSnapshot } from '../snapshot.ts'
import { createNonce } from './files/names.ts'
import { FileReader } from './files/reader.ts'
import { createGroupReader, type GroupContent, type ReadGroup } from './layers/read.ts'
import type { CheckpointStoreOptions } from './options.ts'
import type { Manifest } from './manifest.ts'
import { findOrigin, type Origin } from './origin.ts'
import { retryWithReadLease, mayBeDeletion } from './ownership/lease.ts'
import { KeepAlive } from './ownership/keep-alive.ts'
import { checkOwnerStopped, mayOwnerBeRunning } from './ownership/liveness.ts'
import { checkOwner, createFencedError, findOwnerNumber, listOwners, takeOwnerNumber } from './ownership/owners.ts'
import { CheckpointCommitter, type CommitOptions } from './committer.ts'

export interface Claim {
  /** The id of the checkpoint that the claim committed. The first barrier has the next id. */
  readonly checkpointId: number
  /** False until a barrier's checkpoint has been committed. */
  readonly isRestored: boolean
  /** The saved state before the upgrade. Undefined unless `isRestored`. */
  readonly saved: SavedState | undefined
  /** The upgraded state. Its `rewriteGroup` has already been applied. */
  readonly state: StateUpgrade
  /** The version of each key group in an up-to-date store, indexed by key group. */
  readonly versions: string[]
  /** Followed by a checkpoint id, the version of the key groups that this checkpoint changes. */
  readonly versionPrefix: string
  /** True only if there are no keyed rows. */
  readonly isEmpty: boolean
}

export type Upgrade = (saved: SavedState | undefined) => StateUpgrade | Promise<StateUpgrade>

export interface ClaimHooks {
  /** Cancels a claim that has not yet fenced the previous owner. */
  readonly signal?: AbortSignal
  /** Throws if the job cannot start. Called before the first claim fences an owner that may be running. */
  readonly runTrial?: (saved: SavedState | undefined, state: StateUpgrade) => Promise<void>
}

/** Each failed attempt means that another process started concurrently. */
const MAX_FENCE_ATTEMPTS = 10

interface Plan {
  readonly origin: Origin
  readonly saved: SavedState | undefined
  readonly state: StateUpgrade
}

/** The owner's interface to a job's durable checkpoints. `docs/checkpoint-format.md` describes the protocol. */
export class CheckpointStore {
  /** This process's owner number. Undefined until it has acquired one. */
  private owner: number | undefined
  private readonly token = createNonce()
  private claimed: Manifest | undefined
  private committer: CheckpointCommitter | undefined
  private readClaimed: ReadGroup | undefined
  private keepAlive: KeepAlive | undefined

  constructor(private options: CheckpointStoreOptions) {}

  /**
   * Fences previous owners, applies `upgrade` to the newest checkpoint, and commits the result as this owner's first
   * checkpoint. Later calls recover from a failure in the same way, but throw `FENCED` if the job has had another owner
   * since.
   */
  async claim(upgrade: Upgrade, hooks: ClaimHooks = {}): Promise<Claim> {
    await this.committer?.end(false)
    this.committer = undefined
    const validated = this.owner === undefined ? await this.validateClaim(upgrade, hooks) : undefined
    hooks.signal?.throwIfAborted()
    await this.options.checkCurrent?.()
    const { owner, marker } = await this.fence()
    const { storage, heartbeatIntervalMs } = this.options
    if (heartbeatIntervalMs) this.keepAlive ??= new KeepAlive(storage, owner, heartbeatIntervalMs)
    await this.options.checkCurrent?.()
    try {
      const origin = await findOrigin(this.options, async (kind) => {
        if (kind === this.options.commitLog?.kind) return marker
        await checkOwner(this.options, owner)
        return this.withPreviousLog(kind, (log) => log.recover())
      })
      const plan =
        origin.identity === validated?.origin.identity ? { ...validated, origin } : await createPlan(origin, upgrade)
      return await this.begin(owner, plan)
    } catch (error) {
      return this.rethrow(error)
    }
  }

  /**
   * Commits `snapshots`. Checkpoint ids must be consecutive from the claim's. After a failure the outcome is unknown,
   * and `claim` must be called before the next commit.
   */
  async commit(
    checkpointId: number,
    snapshots: readonly SubtaskSnapshot[],
    options?: CommitOptions,
  ): Promise<{ bytes: number }> {
    if (!this.committer) throw new Error('The job has not been claimed')
    // Releases the file data that the restore cached.
    this.readClaimed = undefined
    return this.committer.commit(checkpointId, snapshots, options).catch((error: unknown) => this.rethrow(error))
  }

  /**
   * Reports that every store has applied `checkpointId`, so that its layers may be compacted and older files deleted.
   */
  markApplied(checkpointId: number): void {
    this.keepAlive?.onCommit()
    this.committer?.markApplied(checkpointId)
  }

  /**
   * Reads a key group as of the claim, to restore it before the first commit. The caller owns the rows and may transfer
   * them.
   */
  async readGroup(group: number, sinceCheckpoint?: number): Promise<GroupContent> {
    if (!this.claimed) throw new Error('The job has not been claimed')
    this.readClaimed ??= createGroupReader(new FileReader(this.options), this.claimed.keyed)
    return this.readClaimed(group, sinceCheckpoint).catch((error: unknown) => this.rethrow(error))
  }

  /** Whether another process has claimed the job since this one did. */
  async isReplaced(): Promise<boolean> {
    return this.owner !== undefined && (await listOwners(this.options.storage)).newest > this.owner
  }

  /** Stops background work. Does not close the storage or the commit log. */
  async close(): Promise<void> {
    const { committer } = this
    this.committer = undefined
    this.keepAlive?.stop()
    await committer?.end(true)
  }

  /**
   * Runs all checks that can reject the claim, without fencing, so that a job that cannot start does not stop a running
   * one.
   */
  async validateClaim(upgrade: Upgrade, { signal, runTrial }: ClaimHooks): Promise<Plan> {
    const { options } = this
    const { storage, commitLog } = options
    const peek = (kind: string): Promise<string | undefined> =>
      kind === commitLog?.kind ? commitLog.log.peek() : this.withPreviousLog(kind, (log) => log.peek())
    const mayBeRunning = runTrial !== undefined && (await mayOwnerBeRunning(options))
    const plan = await retryWithReadLease(storage, async (isLastAttempt) => {
      const origin = await findOrigin(options, peek)
      // With `startFresh` or `fromSavepoint`, a file that the running owner has just deleted would be accepted as lost.
      if (origin.loss && mayBeRunning && !isLastAttempt) throw new MillraceError('CHECKPOINT_MISSING', origin.loss)
      const found = await createPlan(origin, upgrade)
      if (mayBeRunning && origin.previous) await checkRewrite(found)
      return found
    })
    const { previous, loss, lineage } = plan.origin
    if (previous && mayBeRunning) {
      await checkWritable(storage)
      await runTrial(plan.saved, plan.state)
    } else if (!previous && (loss || lineage.savepoint) && options.heartbeatIntervalMs !== undefined) {
      await checkOwnerStopped(options, signal)
      if (loss) await options.checkClusterStopped?.()
    }
    return plan
  }

  /** Fences the commit log first, so that a process that loses that race fails before it acquires an owner number. */
  private async fence(): Promise<{ owner: number; marker: string | undefined }> {
    const { storage, commitLog } = this.options
    if (this.owner !== undefined) this.owner = (await findOwnerNumber(storage, this.token)) ?? this.owner
    for (let attempt = 0; attempt < MAX_FENCE_ATTEMPTS; attempt++) {
      const { newest } =
        this.owner === undefined ? await listOwners(storage) : await checkOwner(this.options, this.owner)
      const marker = await commitLog?.log.recover()
      if (!(await takeOwnerNumber(storage, newest + 1, this.token))) continue
      this.owner = newest + 1
      return { owner: this.owner, marker }
    }
    throw createFencedError(this.options)
  }

  private async begin(owner: number, { origin, saved, state }: Plan): Promise<Claim> {
    const { options } = this
    if (this.claimed && origin.lineage.id !== this.claimed.lineage.id) {
      throw new MillraceError(
        'CHECKPOINT_MISSING',
        `The job's checkpoints were removed from ${options.location}. Restore them, or start from a savepoint with --from-savepoint`,
      )
    }
    if (origin.loss) options.log.warn({ reason: origin.loss }, "Giving up the job's earlier checkpoints, as asked")
    const { savepoint } = origin.lineage
    if (savepoint && !origin.previous)
      options.log.info({ savepoint: savepoint.location }, 'Starting from the savepoint')
    const committer = new CheckpointCommitter(options, owner)
    const manifest = await committer.begin(origin, state, saved !== undefined)
    this.committer = committer
    this.claimed = manifest
    this.readClaimed = undefined
    // These options apply only to the first claim. A recovery must resume from the newest checkpoint.
    this.options = { ...options, fromSavepoint: undefined, startFresh: false }
    const { lineage, keyed } = manifest
    return {
      checkpointId: manifest.id,
      isRestored: manifest.hasState,
      saved,
      state,
      versions: keyed.changedAt.map((id, group) => createVersionPrefix(lineage.id, keyed.changedBy[group]!) + id),
      versionPrefix: createVersionPrefix(lineage.id, owner),
      isEmpty: keyed.layers.length === 0,
    }
  }

  /** Throws `FENCED` instead of `error` if a successor exists, since files that it deleted are not corruption. */
  private async rethrow(error: unknown): Promise<never> {
    if (mayBeDeletion(error)) await checkOwner(this.options, this.owner!)
    throw error
  }

  private async withPreviousLog<T>(kind: string, use: (log: CommitLog) => Promise<T>): Promise<T> {
    const log = await this.options.openFormerLog(kind)
    try {
      return await use(log)
    } finally {
      await log.close()
    }
  }
}

async function createPlan(origin: Origin, upgrade: Upgrade): Promise<Plan> {
  const saved = await origin.readSaved()
  return { origin, saved, state: await upgrade(saved) }
}

/** Migrates every key group, and discards the result. */
async function checkRewrite({ origin, state }: Plan): Promise<void> {
  using rows = new UpgradedRows(state, async (group) => (await origin.readGroup(group)).rows)
  for (let group = 0; state.rewriteGroup && group < KEY_GROUPS; group++) await rows.read(group)
}

async function checkWritable(storage: CheckpointStorage): Promise<void> {
  const name = `probes/${createNonce()}`
  await storage.create(name, new Uint8Array())
  await storage.delete(name)
}
