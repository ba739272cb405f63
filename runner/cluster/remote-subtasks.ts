import { Cluster } from '../../connectors/kafka/client/cluster.ts'
import { measurePartitionLags, type PartitionPosition } from '../../connectors/kafka/client/lag.ts'
import { getPartitionSuffix } from '../../connectors/kafka/client/own-cluster.ts'
import { getPartitionName } from '../../connectors/kafka/client/partitions.ts'
import { Topics } from '../../connectors/kafka/client/topics.ts'
import { getSourceOptions } from '../../connectors/kafka/source/source.ts'
import { getRepartitionTopic } from '../../connectors/kafka/transactions/names.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import { raceWithSignal } from '../../core/util/abortable.ts'
import { getErrorMessage } from '../../core/util/errors.ts'
import { mergeSettings } from '../../core/util/settings.ts'
import { listRepartitionTopics } from '../../runtime/cluster/dataflow.ts'
import { isCluster, type ClusterGeneration, type Generations } from '../../runtime/cluster/generations.ts'
import { getRepartitionSourceId, isRepartitionSourceId } from '../../runtime/cluster/repartition-source.ts'
import { getRepartitionPosition } from '../../runtime/cluster/subtask-checkpoints.ts'
import { listDataFiles } from '../../state/checkpoint-store/files/names.ts'
import { FileReader } from '../../state/checkpoint-store/files/reader.ts'
import type { Manifest } from '../../state/checkpoint-store/manifest.ts'
import { readSaved } from '../../state/checkpoint-store/parts.ts'
import { decodePart } from '../../state/keyed/read-state.ts'
import type { SavedState } from '../../state/snapshot.ts'
import type { PartitionView } from '../dashboard/page/api.ts'
import { getSourceSettings, getTransactionSettings } from '../kafka-clusters.ts'
import type { RemoteSubtask } from '../monitor/monitored-job.ts'
import type { RunPlan } from '../run-options.ts'

/** Bounds the requests to checkpoint storage, which may be billed. */
const MIN_REFRESH_INTERVAL_MS = 2000
const MAX_WAIT_MS = 1500
const MAX_AGE_MS = 10_000
/** The owner deletes a checkpoint's files once it has committed the next. */
const MAX_READ_ATTEMPTS = 3

interface SavedSubtask {
  readonly manifest: Manifest
  /** Only the positions of its sources. */
  readonly saved: SavedState
}

/** The saved positions of one source on one subtask. */
interface SourcePositions {
  readonly source: string
  readonly settings: ConnectorSettings
  /** Follows the names of the partitions of a source that has a cluster of its own. */
  readonly partitionSuffix: string
  readonly positions: PartitionPosition[]
}

/**
 * Reads the progress of the subtasks that other members run from their newest checkpoints, and compares it with the
 * end offsets in Kafka. The other members need not do anything for this.
 */
export class RemoteSubtaskReader {
  /** By the JSON of the connection settings. */
  private readonly topicsBySettings = new Map<string, Topics>()
  private readonly settings: ConnectorSettings
  private newest: readonly RemoteSubtask[] = []
  private refreshedAt = -Infinity
  private pending: Promise<void> | undefined

  constructor(
    private readonly plan: RunPlan,
    private readonly generations: Generations,
    private readonly isLocal: (subtask: number) => boolean,
    private readonly signal: AbortSignal,
  ) {
    this.settings = mergeSettings(plan.job.settings, plan.config.settings)
  }

  /** Never rejects: what cannot be read in time is unknown. */
  async read(): Promise<RemoteSubtask[]> {
    if (performance.now() - this.refreshedAt >= MIN_REFRESH_INTERVAL_MS) {
      this.pending ??= this.refresh().finally(() => (this.pending = undefined))
      await raceWithSignal(this.pending, AbortSignal.timeout(MAX_WAIT_MS)).catch(() => {})
    }
    const known = performance.now() - this.refreshedAt < MAX_AGE_MS ? this.newest : []
    return this.listRemoteSubtasks().map(
      (subtask) => known.find((remote) => remote.subtask === subtask) ?? createUnknownSubtask(subtask),
    )
  }

  private listRemoteSubtasks(): number[] {
    return Array.from({ length: this.plan.config.parallelism }, (_, subtask) => subtask).filter(
      (subtask) => !this.isLocal(subtask),
    )
  }

  private async refresh(): Promise<void> {
    const subtasks = this.listRemoteSubtasks()
    if (subtasks.length === 0) return
    const generation = await this.generations.readNewest()
    this.newest = isCluster(generation)
      ? await Promise.all(subtasks.map((subtask) => this.readSubtask(generation, subtask)))
      : []
    this.refreshedAt = performance.now()
  }

  private async readSubtask(generation: ClusterGeneration, subtask: number): Promise<RemoteSubtask> {
    const savedSubtask = await this.readNewestCheckpoint(generation, subtask)
    if (!savedSubtask) return createUnknownSubtask(subtask)
    const { id, time, heartbeat } = savedSubtask.manifest
    const sources = this.listPositions(generation, subtask, savedSubtask.saved)
    return {
      subtask,
      isLocal: false,
      member: heartbeat && `${heartbeat.host}, pid ${heartbeat.pid}`,
      checkpoint: { id, time, isFinal: heartbeat?.isFinal === true },
      partitions: sources && (await Promise.all(sources.map((source) => this.measureLags(source, subtask)))).flat(),
    }
  }

  private async readNewestCheckpoint(
    generation: ClusterGeneration,
    subtask: number,
  ): Promise<SavedSubtask | undefined> {
    const location = this.generations.getLocation(generation, subtask)
    const sourceIds = this.plan.executionPlan.sources.map(({ id }) => id)
    const isSource = (id: string): boolean => sourceIds.includes(id) || isRepartitionSourceId(id)
    for (let attempt = 1; attempt <= MAX_READ_ATTEMPTS; attempt++) {
      try {
        const files = await listDataFiles(location.storage)
        const file = files.find(({ kind }) => kind === 'checkpoint' || kind === 'proposal')
        if (!file) return undefined
        const reader = new FileReader(location)
        const manifest = await reader.content<Manifest>(file.name)
        return { manifest, saved: await readSaved(reader, { name: file.name, manifest }, isSource) }
      } catch (error) {
        this.plan.log.debug(
          { subtask, attempt },
          `Could not read another member's checkpoint: ${getErrorMessage(error)}`,
        )
      }
    }
    return undefined
  }

  /** Returns undefined if a source is not Kafka's, or has not saved its positions yet. */
  private listPositions(
    generation: ClusterGeneration,
    subtask: number,
    saved: SavedState,
  ): SourcePositions[] | undefined {
    const { settings, plan } = this
    const sources: SourcePositions[] = []
    for (const node of plan.executionPlan.sources) {
      const { id, name, connector } = node
      const options = getSourceOptions(connector!)
      const schema = saved.operators.find((operator) => operator.id === id)
      if (!options || !schema) return undefined
      const parts = saved.parts.filter(
        (part) => part.operatorId === id && part.name === 'offsets' && part.subtask === subtask,
      )
      const positions = parts.flatMap((part) => decodePart(part, schema) as PartitionPosition[])
      sources.push({
        source: name,
        settings: getSourceSettings(settings, node),
        partitionSuffix: getPartitionSuffix(options.kafka),
        positions,
      })
    }
    if (generation.commitLogKind !== undefined) return sources
    for (const repartitionTopic of listRepartitionTopics(generation.dataflow, generation.id)) {
      const topic = getRepartitionTopic(
        plan.job.name,
        repartitionTopic.operatorId,
        repartitionTopic.position,
        generation.id,
      )
      const positions = [
        { topic, partition: subtask, offset: getRepartitionPosition({ saved }, repartitionTopic, subtask).offset },
      ]
      sources.push({
        source: getRepartitionSourceId(repartitionTopic),
        settings: getTransactionSettings(settings, plan.executionPlan),
        partitionSuffix: '',
        positions,
      })
    }
    return sources
  }

  private async measureLags(
    { source, settings, partitionSuffix, positions }: SourcePositions,
    subtask: number,
  ): Promise<PartitionView[]> {
    const { plan, signal } = this
    const topics = this.topicsBySettings.getOrInsertComputed(
      JSON.stringify(settings.kafka),
      () => new Topics(new Cluster({ settings, log: plan.log, signal })),
    )
    const lags = await measurePartitionLags(topics, () => positions).catch(
      (error: Error) => new Map(positions.map((position) => [getPartitionName(position), error])),
    )
    return Array.from(lags, ([name, lag]) => ({
      source,
      name: name + partitionSuffix,
      subtask,
      ...(typeof lag === 'number' ? { lag } : { lag: undefined, error: lag.message }),
      caughtUp: lag === 0,
      paused: false,
      isRepartition: isRepartitionSourceId(source),
    }))
  }
}

function createUnknownSubtask(subtask: number): RemoteSubtask {
  return { subtask, isLocal: false, member: undefined, checkpoint: undefined, partitions: undefined }
}
