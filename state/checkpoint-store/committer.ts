import { getErrorMessage } from '../../core/util/errors.ts'
import type { KeyedEdit, StateUpgrade, SubtaskSnapshot } from '../snapshot.ts'
import type { SectionInput } from './files/format.ts'
import { FileReader } from './files/reader.ts'
import { FileWriter } from './files/writer.ts'
import { BackgroundCompactor } from './layers/background-compactor.ts'
import { planTieredCompaction } from './layers/compaction-policy.ts'
import { applyCompaction, compactLayers } from './layers/compaction.ts'
import { addChanges, sumLayerSizes, writeBase, writeChanges } from './layers/write.ts'
import type { CheckpointStoreOptions } from './options.ts'
import type { Checkpoint, Heartbeat, KeyedRows, Manifest } from './manifest.ts'
import type { CleanStop, CommitLogReference } from './newest.ts'
import type { Origin } from './origin.ts'
import { createHeartbeat } from './ownership/heartbeat.ts'
import { LeaseTracker } from './ownership/lease.ts'
import { createMarker } from './ownership/marker.ts'
import { checkOwner } from './ownership/owners.ts'
import { createInlineSections, type StoredPart, storeParts } from './parts.ts'
import { Retention } from './retention.ts'
import { FileCleaner } from './file-cleaner.ts'
import { UpgradedRows } from '../migration/regroup.ts'

/**
 * A claim compacts the layers if there are more than this, for jobs whose runs are too short to finish a compaction.
 */
const MAX_INHERITED_LAYERS = 32
/**
 * Layers above this size are not compacted until an owner's second barrier, since that would delay its first output.
 * Smaller ones are, so that a job whose runs have only two barriers still removes its tombstones.
 */
const MAX_START_UP_COMPACTION_BYTES = 8 * 2 ** 20

export interface CommitOptions {
  /** Default: the operators of the previous checkpoint. */
  readonly operators?: Manifest['operators']
  /** Set if the owner stops after this checkpoint. */
  readonly isFinal?: boolean
}

/** The contents of a manifest whose referenced files are already stored. */
interface ManifestDraft extends Pick<Manifest, 'lineage' | 'hasState' | 'parallelism' | 'operators' | 'keyed'> {
  readonly parts: readonly StoredPart[]
  readonly sections: readonly SectionInput[]
  readonly heartbeat?: Heartbeat
}

/** Commits the checkpoints of one owner number, from its claim until it stops or a commit fails. */
export class CheckpointCommitter {
  private newest!: Checkpoint
  private firstBarrierId = 0
  /** The operator state parts as of the last barrier. */
  private parts: readonly StoredPart[] = []
  /** False while a commit is in progress, and after one has failed, since its outcome is then unknown. */
  private isSettled = false
  /**
   * A checkpoint that was reported as applied during a commit. It is handled once the commit has updated the layers.
   */
  private deferredAppliedId: number | undefined
  private storing: Promise<unknown> = Promise.resolve()
  private readonly leases = new LeaseTracker()
  private readonly retention: Retention
  private readonly cleaner: FileCleaner
  private readonly compactor: BackgroundCompactor

  constructor(
    private readonly options: CheckpointStoreOptions,
    private readonly owner: number,
  ) {
    this.retention = new Retention(options.retained)
    this.cleaner = new FileCleaner(options.storage, options.log)
    this.compactor = new BackgroundCompactor(options, (checkpointId) => this.createWriter(checkpointId), options.log)
  }

  /** Commits this owner's first checkpoint, which completes its claim. */
  async begin(origin: Origin, state: StateUpgrade, hasState: boolean): Promise<Manifest> {
    const { options } = this
    const writer = this.createWriter(origin.checkpointId + 1)
    this.firstBarrierId = writer.checkpointId + 1
    if (origin.previous) await this.retention.inherit(options, origin.previous)
    const { edit } = state
    const inherited = await this.inheritRows(origin, state, writer)
    const keyed = edit ? await this.applyEdit(origin, inherited, edit, writer) : inherited
    const parts = await storeParts(state.parts, writer)
    const { parallelism, operators } = state
    const draft = {
      lineage: origin.lineage,
      hasState: hasState || edit !== undefined,
      parallelism,
      operators,
      keyed,
      parts,
      sections: [],
    }
    await this.commitManifest(writer, edit !== undefined, async () => draft)
    if (options.commitLog) {
      // Written after the commit, so that a commit log reference without a marker always means that the marker was
      // lost.
      await writer.write(writer.createName('delegation'), {
        commitLog: options.commitLog.kind,
      } satisfies CommitLogReference)
      await this.confirmOwnership()
    }
    this.cleaner.add(await this.retention.listOrphanedFiles(options, this.owner))
    this.isSettled = true
    return this.newest.manifest
  }

  async commit(
    checkpointId: number,
    snapshots: readonly SubtaskSnapshot[],
    options: CommitOptions = {},
  ): Promise<{ bytes: number }> {
    const last = this.newest.manifest
    const { operators = last.operators, isFinal = false } = options
    if (!this.isSettled || checkpointId !== last.id + 1) {
      throw new Error(`Checkpoint ${checkpointId} does not follow a committed one; the last is ${last.id}`)
    }
    this.isSettled = false
    const writer = this.createWriter(checkpointId)
    await this.commitManifest(writer, isFinal, async (name) => {
      await this.compactor.waitIfBacklogged(last.keyed.layers)
      const changedParts = snapshots.flatMap((snapshot) => snapshot.parts)
      this.parts = await storeParts(changedParts, writer, this.parts)
      const changes = snapshots.flatMap((snapshot) => snapshot.changes)
      const rows = addChanges(this.compactor.publish(last.keyed), changes, writer, name)
      return { ...last, ...rows, operators, hasState: true, parts: this.parts }
    })
    this.isSettled = true
    if (this.deferredAppliedId !== undefined) this.markApplied(this.deferredAppliedId)
    return { bytes: writer.bytes }
  }

  markApplied(checkpointId: number): void {
    this.deferredAppliedId = this.isSettled ? undefined : checkpointId
    if (!this.isSettled) return
    const { layers } = this.newest.manifest.keyed
    if (checkpointId > this.firstBarrierId || sumLayerSizes(layers).bytes <= MAX_START_UP_COMPACTION_BYTES)
      this.compactor.scheduleIfNeeded(layers, checkpointId)
    if (!this.leases.isLeased) void this.cleaner.deletePending()
  }

  /** Stops background work. `isFinal` is true if the process will not claim the job again. */
  async end(isFinal: boolean): Promise<void> {
    const wasSettled = this.isSettled
    this.isSettled = false
    await Promise.allSettled([this.storing, this.compactor.stop()])
    if (!wasSettled) return this.cleaner.waitUntilIdle()
    if (isFinal && this.options.commitLog) await this.recordCleanStop()
    await this.cleaner.waitUntilIdle()
    if (!this.leases.isLeased) await this.cleaner.deletePending()
  }

  /**
   * Stores and commits a manifest. The commit point is the marker in the commit log, or without one the creation of the
   * manifest file.
   */
  private async commitManifest(
    writer: FileWriter,
    isFinal: boolean,
    prepare: (name: string) => Promise<ManifestDraft>,
  ): Promise<void> {
    const { commitLog, heartbeatIntervalMs } = this.options
    const heartbeat = heartbeatIntervalMs === undefined ? undefined : createHeartbeat(heartbeatIntervalMs, isFinal)
    const name = writer.createName(commitLog ? 'proposal' : 'checkpoint')
    const stored = prepare(name).then((draft) => this.store(writer, name, { ...draft, heartbeat }))
    const durable = stored.then(() => undefined)
    this.storing = Promise.allSettled([durable])
    await commitLog?.log.commit(createMarker(name, heartbeat), durable)
    this.newest = await stored
    this.cleaner.add(this.retention.add(this.newest))
  }

  private async store(
    writer: FileWriter,
    name: string,
    { parts, sections, ...draft }: ManifestDraft,
  ): Promise<Checkpoint> {
    const manifest: Manifest = {
      ...draft,
      job: this.options.jobName,
      id: writer.checkpointId,
      time: Date.now(),
      parts: parts.map((part) => part.entry),
      retained: this.retention.names,
    }
    await writer.write(name, manifest, [...sections, ...createInlineSections(parts, manifest.id)])
    await this.confirmOwnership()
    return { name, manifest }
  }

  private async confirmOwnership(): Promise<void> {
    const owners = await checkOwner(this.options, this.owner)
    this.cleaner.add([...owners.outdated, ...this.leases.update(owners)])
  }

  private async inheritRows(origin: Origin, upgrade: StateUpgrade, writer: FileWriter): Promise<KeyedRows> {
    const keyed = origin.previous?.manifest.keyed
    if (keyed && !upgrade.rewriteGroup) return this.compactInheritedLayers(keyed)
    using rows = new UpgradedRows(upgrade, async (group) => (await origin.readGroup(group)).rows)
    try {
      return await writeBase(writer, (group) => rows.read(group))
    } catch (error) {
      await writer.discard()
      throw error
    }
  }

  private async applyEdit(origin: Origin, keyed: KeyedRows, edit: KeyedEdit, writer: FileWriter): Promise<KeyedRows> {
    try {
      return await writeChanges(writer, keyed, edit.groups, async (group) =>
        edit.editGroup!(group, (await origin.readGroup(group)).rows),
      )
    } catch (error) {
      await writer.discard()
      throw error
    }
  }

  private async compactInheritedLayers(keyed: KeyedRows): Promise<KeyedRows> {
    const count = keyed.layers.length > MAX_INHERITED_LAYERS ? planTieredCompaction(keyed.layers) : 0
    if (count === 0) return keyed
    // A store may not have applied these layers yet, so their tombstones are kept.
    const task = { inputs: keyed.layers.slice(-count), isFull: false }
    const writer = this.createWriter(task.inputs.at(-1)!.upTo)
    return applyCompaction(keyed, await compactLayers(task, new FileReader(this.options), writer))
  }

  /** Lets tools find the last checkpoint without the commit log. */
  private async recordCleanStop(): Promise<void> {
    const writer = this.createWriter(this.newest.manifest.id)
    try {
      await writer.write(writer.createName('closed'), { marker: createMarker(this.newest.name) } satisfies CleanStop)
    } catch (error) {
      this.options.log.warn({ reason: getErrorMessage(error) }, 'Could not record the clean stop in checkpoint storage')
    }
  }

  private createWriter(checkpointId: number): FileWriter {
    return new FileWriter(this.options.storage, this.options.compression, this.owner, checkpointId)
  }
}
