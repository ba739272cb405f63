import { encodeFile } from '../../state/checkpoint-store/files/format.ts'
import { listDataFiles, createNonce } from '../../state/checkpoint-store/files/names.ts'
import type { StorageLocation } from '../../state/checkpoint-store/files/location.ts'
import { FileReader } from '../../state/checkpoint-store/files/reader.ts'
import { createExclusive } from '../../state/checkpoint-store/files/writer.ts'
import type { Lineage } from '../../state/checkpoint-store/manifest.ts'
import { getChildStorage } from '../../state/storage/open.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Dataflow } from './dataflow.ts'

const RECORD_DIRECTORY = 'generations'
const RECORD_PATTERN = /^generations\/(\d+)$/

/**
 * - `open`: the job may run.
 * - `sealed`: only the process that wrote this record may touch the checkpoints.
 * - `drained`: sealed, and the repartition topics are empty.
 * - `ended`: all input has been processed.
 */
export type Phase = 'open' | 'sealed' | 'drained' | 'ended'

/**
 * One layout of a job's state: a single process's checkpoints, or those of a cluster's subtasks. It is stored, so its
 * property names are fixed.
 */
export interface Generation {
  /** The sequence number of the record that stores this generation. */
  readonly record: number
  /**
   * Part of the names of its directory, repartition topics and transactions. Empty for the first generation, which uses
   * the job's own directory.
   */
  readonly id: string
  /** Names its directory in place of `id`, once a tool has edited a cluster's checkpoints. */
  readonly directoryId?: string
  readonly phase: Phase
  /** Both are absent for a single process. */
  readonly dataflow?: Dataflow
  readonly lineage?: Lineage
  /** The kind of commit log on which a cluster runs. Absent for the built-in one, and for a single process. */
  readonly commitLogKind?: string
}

export type ClusterGeneration = Generation & Required<Pick<Generation, 'dataflow' | 'lineage'>>

const INITIAL_GENERATION: Generation = { record: 0, id: '', phase: 'open' }

export function isCluster(generation: Generation): generation is ClusterGeneration {
  return generation.dataflow !== undefined
}

export function listGenerationSubtasks({ dataflow }: ClusterGeneration): number[] {
  return Array.from({ length: dataflow.parallelism }, (_, subtask) => subtask)
}

/** Returns a name that is unique among the tasks of all generations of a job. It identifies the task's commit log. */
export function getTaskName({ id }: Generation, subtask: number): string {
  return `${id}-${subtask}`
}

/**
 * The numbered records in a job's directory, of which the newest locates its state. A process may claim checkpoints
 * only while its generation is the newest, so appending a record fences all other processes.
 */
export class Generations {
  private lastWrittenRecord = 0

  constructor(readonly home: StorageLocation) {}

  async readNewest(): Promise<Generation> {
    const record = await this.findNewestRecord()
    return record === 0 ? INITIAL_GENERATION : new FileReader(this.home).content<Generation>(getRecordPath(record))
  }

  /** Whether another process has written a record since `known`, and since those written from here. */
  async isSuperseded(current: Generation): Promise<boolean> {
    return (await this.findNewestRecord()) > Math.max(current.record, this.lastWrittenRecord)
  }

  async checkNewest(current: Generation): Promise<void> {
    if ((await this.findNewestRecord()) !== current.record) throw this.createFencedError()
  }

  /** Throws `FENCED` unless `known` is the newest. */
  async append<Next extends Omit<Generation, 'record'>>(current: Generation, next: Next): Promise<Next & Generation> {
    const generation = { ...next, record: current.record + 1 }
    const file = encodeFile({ ...generation, writer: createNonce() })
    if (!(await createExclusive(this.home.storage, getRecordPath(generation.record), file)))
      throw this.createFencedError()
    this.lastWrittenRecord = generation.record
    return generation
  }

  setPhase<Current extends Generation>(current: Current, phase: Phase): Promise<Current> {
    return this.append(current, { ...current, phase })
  }

  getLocation(generation: Pick<Generation, 'id' | 'directoryId'>, subtask?: number): StorageLocation {
    const id = generation.directoryId ?? generation.id
    const directories = [id && `generation-${id}`, subtask === undefined ? '' : `subtask-${subtask}`].filter(Boolean)
    const { storage, location } = this.home
    return { storage: directories.reduce(getChildStorage, storage), location: [location, ...directories].join('/') }
  }

  /** The files in `owners/` stay, to tell a process that was paused that it has lost the job. */
  async deleteFiles(generation: Generation): Promise<void> {
    for (const subtask of isCluster(generation) ? listGenerationSubtasks(generation) : [undefined]) {
      const { storage } = this.getLocation(generation, subtask)
      for (const { name } of await listDataFiles(storage)) await storage.delete(name)
    }
  }

  private async findNewestRecord(): Promise<number> {
    const names = await this.home.storage.list(RECORD_DIRECTORY)
    return names.reduce((newest, name) => Math.max(newest, Number(RECORD_PATTERN.exec(name)?.[1] ?? 0)), 0)
  }

  private createFencedError(): MillraceError {
    return new MillraceError(
      'FENCED',
      `Another process has taken over the job whose checkpoints are in ${this.home.location}, to run it as a cluster ` +
        'or in one process, so this one stops',
    )
  }
}

function getRecordPath(record: number): string {
  return `${RECORD_DIRECTORY}/${String(record).padStart(6, '0')}`
}
