import { isDeepStrictEqual } from 'node:util'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { importCheckpoint } from '../../state/checkpoint-store/copy.ts'
import type { Compression } from '../../state/checkpoint-store/files/compression.ts'
import { createNonce } from '../../state/checkpoint-store/files/names.ts'
import { descendsFrom, omitEndpoints, getSavepointId } from '../../state/checkpoint-store/origin.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { checkNoMissedSweeps } from '../../state/sweeps/missed-sweeps.ts'
import type { RepartitionTopic, RepartitionTopics } from '../../core/spi/cluster.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import type { Logger } from '../../core/spi/logger.ts'
import { hasRedistributedRecords } from '../in-flight/stored-queues.ts'
import { findOperatorWithBacklog } from './backlog.ts'
import { listRepartitionTopics, type Dataflow } from './dataflow.ts'
import {
  isCluster,
  listGenerationSubtasks,
  type ClusterGeneration,
  type Generation,
  type Generations,
} from './generations.ts'
import { mergeWithBacklog } from './stored-backlog.ts'
import { mergeCheckpoints, splitCheckpoint } from './subtask-checkpoints.ts'

/** Drain passes beyond one per repartition topic. Only continuously arriving broadcast input can require them. */
const MAX_EXTRA_DRAIN_PASSES = 10
const LAYOUT_CHANGE_REMEDY =
  "The job's keyBy, rebalance or broadcast operators have changed since. Run the earlier version once without " +
  '--cluster, stop it, and then start this one'

export interface ReconfigurationSetup {
  readonly generations: Generations
  /** The dataflow of the job's current version. */
  readonly dataflow: Dataflow
  /** The savepoint to restore, unless the job's lineage already descends from it. */
  readonly savepoint: { readonly view: CheckpointView; readonly location: string } | undefined
  /** Recorded in each cluster generation. Undefined for the built-in commit log. */
  readonly commitLogKind: string | undefined
  readonly compression: Compression
  readonly log: Logger
  readonly openTopics: () => Promise<RepartitionTopics>
  /** Ends a subtask's open transaction, and fences its owner. */
  readonly fence: (generation: ClusterGeneration, subtask: number) => Promise<unknown>
  /** Runs a subtask on only its broadcast input and the current content of its repartition topics. */
  readonly drain: (generation: ClusterGeneration, subtask: number) => Promise<void>
  /** Claims a single process's checkpoints for the job's current version, and commits one without reading any input. */
  readonly upgradeCheckpoint: (generation: Generation, checkCurrent: () => Promise<void>) => Promise<void>
  /** Runs a single process's subtasks until they have processed the in-flight records of their checkpoint. */
  readonly drainSingleProcess: (generation: Generation, checkCurrent: () => Promise<void>) => Promise<void>
  readonly openCommitted: (generation: Generation, subtask?: number) => Promise<CheckpointView>
}

/**
 * The job-wide changes of a job's layout. Each seals the newest generation, builds the next in a new directory, and
 * commits by appending its record. A crash before that leaves the old generation intact for any later start. A process
 * that was superseded fails with `FENCED`.
 */
export class Reconfiguration {
  constructor(private readonly setup: ReconfigurationSetup) {}

  /**
   * Produces an open cluster generation that matches the job. A changed dataflow goes through a single-process
   * generation.
   */
  async toCluster(current: Generation): Promise<void> {
    const { generations, dataflow, savepoint } = this.setup
    const isCompatible =
      isCluster(current) && canResumeIn(current, dataflow, savepoint && getSavepointId(savepoint.view.info))
    const next = isCompatible
      ? current
      : await this.splitState(isCluster(current) ? await this.toSingleProcess(current) : current)
    await this.createTopics(next)
    await generations.setPhase(next, 'open')
  }

  async toSingleProcess(current: ClusterGeneration): Promise<Generation> {
    const { generations, compression, log } = this.setup
    log.info({ parallelism: current.dataflow.parallelism }, "Merging the state of the cluster's subtasks")
    const sealed = await this.seal(current)
    const source = this.getPendingSavepoint(current) ?? (await this.mergeState(sealed))
    const id = createNonce()
    await importCheckpoint(source, generations.getLocation({ id }), compression)
    return this.replaceGeneration(sealed, { id, phase: 'open' })
  }

  /** Afterwards the subtasks' checkpoints together are one of the whole job, until it is opened again. */
  async drain(current: ClusterGeneration): Promise<void> {
    const sealed = await this.seal(current)
    await this.drainTopics(sealed)
    await this.setup.generations.setPhase(sealed, 'drained')
  }

  private async splitState(current: Generation): Promise<ClusterGeneration> {
    const { generations, dataflow, commitLogKind, compression, log } = this.setup
    log.info({ parallelism: dataflow.parallelism }, "Redistributing the job's state to the cluster's subtasks")
    // Seals only after the job is validated against its state, so that an incompatible job does not fence a running
    // one.
    let sealing: Promise<Generation> | undefined
    const checkCurrent = async (): Promise<void> =>
      generations.checkNewest(await (sealing ??= generations.setPhase(current, 'sealed')))
    await this.setup.upgradeCheckpoint(current, checkCurrent)
    let checkpoint = await this.setup.openCommitted(current)
    // The order of redistributed records requires aligned checkpoints of all subtasks, which a cluster does not take.
    if (hasRedistributedRecords(checkpoint.saved)) {
      await this.setup.drainSingleProcess(current, checkCurrent)
      checkpoint = await this.setup.openCommitted(current)
    }
    const next = {
      record: 0,
      id: createNonce(),
      phase: 'sealed',
      dataflow,
      lineage: checkpoint.info.lineage,
      ...(commitLogKind !== undefined && { commitLogKind }),
    } as const
    for (const subtask of listGenerationSubtasks(next)) {
      await importCheckpoint(
        splitCheckpoint(checkpoint, dataflow, subtask),
        generations.getLocation(next, subtask),
        compression,
      )
    }
    return this.replaceGeneration(await sealing!, next)
  }

  /** Drains the repartition topics if the job's current version still has them, and otherwise stores their records. */
  private async mergeState(sealed: ClusterGeneration): Promise<CheckpointView> {
    if (this.canDrain(sealed)) return mergeCheckpoints(await this.drainTopics(sealed), sealed.dataflow)
    const checkpoints = await this.openCheckpoints(sealed)
    checkNoMissedSweeps(checkpoints, LAYOUT_CHANGE_REMEDY)
    await this.createTopics(sealed)
    const merged = await mergeWithBacklog(sealed, checkpoints, this.setup.openTopics)
    if (typeof merged === 'string') throw createDrainError(merged, false)
    return merged
  }

  /** A drain runs the job's current version on each subtask's checkpoint, so no key may change its subtask. */
  private canDrain({ dataflow: { queues, replicas, partitionings } }: ClusterGeneration): boolean {
    const { dataflow } = this.setup
    return isDeepStrictEqual(
      [dataflow.queues, dataflow.replicas, dataflow.partitionings],
      [queues, replicas, partitionings],
    )
  }

  private openCheckpoints(sealed: ClusterGeneration): Promise<CheckpointView[]> {
    return Promise.all(listGenerationSubtasks(sealed).map((subtask) => this.setup.openCommitted(sealed, subtask)))
  }

  private async seal(current: ClusterGeneration): Promise<ClusterGeneration> {
    const sealed = await this.setup.generations.setPhase(current, 'sealed')
    await Promise.all(listGenerationSubtasks(sealed).map((subtask) => this.setup.fence(sealed, subtask)))
    return sealed
  }

  /**
   * Drains one subtask at a time, so that one member's memory is enough. Each pass moves a record through at least one
   * topic, and starts every subtask, so the passes end as soon as no record is left.
   */
  private async drainTopics(sealed: ClusterGeneration): Promise<CheckpointView[]> {
    const { drain, openTopics, log } = this.setup
    const { queues } = sealed.dataflow
    const canDrain = this.canDrain(sealed)
    await this.createTopics(sealed)
    for (let pass = 1; ; pass++) {
      if (canDrain) for (const subtask of listGenerationSubtasks(sealed)) await drain(sealed, subtask)
      const checkpoints = await this.openCheckpoints(sealed)
      // A drain brings each subtask at least as far on the broadcast input as those before it.
      if (!canDrain) checkNoMissedSweeps(checkpoints, LAYOUT_CHANGE_REMEDY)
      const operatorId = await findOperatorWithBacklog(sealed, checkpoints, openTopics)
      if (operatorId === undefined) return checkpoints
      if (!canDrain || pass > queues.length + MAX_EXTRA_DRAIN_PASSES) throw createDrainError(operatorId, canDrain)
      log.info({ pass, operator: operatorId }, 'Still draining the repartition topics')
    }
  }

  /**
   * Returns the savepoint to restore, if any, under a new lineage, so that a state store treats all its key groups as
   * new.
   */
  private getPendingSavepoint({ lineage }: ClusterGeneration): CheckpointView | undefined {
    if (!this.setup.savepoint) return undefined
    const { view, location } = this.setup.savepoint
    const id = getSavepointId(view.info)
    if (descendsFrom(lineage, id)) return undefined
    const fillKeyGroups = (value: number): number[] => Array<number>(KEY_GROUPS).fill(value)
    const info = { ...view.info, lineage: { id: createNonce(), savepoint: { id, location } } }
    return {
      ...view,
      info,
      saved: omitEndpoints(view.saved),
      versions: { changedAt: fillKeyGroups(info.id), changedBy: fillKeyGroups(0) },
    }
  }

  private async replaceGeneration<Next extends Omit<Generation, 'record'>>(
    old: Generation,
    next: Next,
  ): Promise<Next & Generation> {
    const { generations, log } = this.setup
    const committed = await generations.append(old, next)
    try {
      await generations.deleteFiles(old)
      if (isCluster(old)) await this.forEachTopic(old, (queues, name) => queues.remove(name))
    } catch (error) {
      log.warn(
        { reason: getErrorMessage(error) },
        'Could not delete the checkpoints or topics of the previous generation',
      )
    }
    return committed
  }

  private createTopics(generation: ClusterGeneration): Promise<void> {
    return this.forEachTopic(generation, (queues, name) => queues.create(name, generation.dataflow.parallelism))
  }

  private async forEachTopic(
    { id, dataflow }: ClusterGeneration,
    action: (queues: RepartitionTopics, name: RepartitionTopic) => Promise<void>,
  ): Promise<void> {
    const queues = await this.setup.openTopics()
    await Promise.all(listRepartitionTopics(dataflow, id).map((name) => action(queues, name))).finally(() =>
      queues.close(),
    )
  }
}

/**
 * Whether a job can resume in `generation`. An ended one is not reusable, since its repartition topics record the end
 * of input.
 */
export function canResumeIn(
  generation: ClusterGeneration,
  dataflow: Dataflow,
  savepointId: string | undefined,
): boolean {
  const isRestored = savepointId === undefined || descendsFrom(generation.lineage, savepointId)
  return isRestored && generation.phase !== 'ended' && isDeepStrictEqual(generation.dataflow, dataflow)
}

function createDrainError(operatorId: string, wasAttempted: boolean): MillraceError {
  if (wasAttempted) {
    return new MillraceError(
      'CHECKPOINT_TIMEOUT',
      `Records for '${operatorId}' keep arriving from a source that also feeds a broadcast, so the cluster cannot be ` +
        'drained. Try again while that source is idle',
    )
  }
  return new MillraceError(
    'INCOMPATIBLE_STATE',
    `The cluster stopped with in-flight records for '${operatorId}'. ${LAYOUT_CHANGE_REMEDY}`,
  )
}
