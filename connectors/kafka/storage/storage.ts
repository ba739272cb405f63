import { unescape } from 'node:querystring'
import pLimit from 'p-limit'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { hasCode, MillraceError } from '../../../core/util/errors.ts'
import { Cluster, type ClusterContext } from '../client/cluster.ts'
import { Topics } from '../client/topics.ts'
import { isCheckpointIndexTopic } from '../transactions/names.ts'
import { IndexLog } from './index-log.ts'
import { JobFiles } from './job-files.ts'

const CONCURRENT_INDEX_READS = 8

/** Each top-level directory is a job's, and has topics of its own, so that ACLs can separate jobs. */
export class KafkaStorage implements CheckpointStorage {
  private readonly closeController = new AbortController()
  private connection: Promise<Topics> | undefined
  private readonly filesByDirectory = new Map<string, JobFiles>()

  constructor(private readonly context: ClusterContext) {}

  async create(name: string, bytes: Uint8Array): Promise<boolean> {
    const files = await this.getJobFiles(name)
    if (files) return files.create(name, bytes)
    throw new MillraceError('INVALID_OPTION', `Kafka holds only the checkpoints of jobs, and cannot store '${name}'`)
  }

  async read(name: string, range?: { offset: number; length: number }): Promise<Buffer | undefined> {
    return (await this.getJobFiles(name))?.read(name, range)
  }

  async list(directory: string): Promise<string[]> {
    return (await (await this.getJobFiles(`${directory}/`))?.list(directory)) ?? []
  }

  async delete(name: string): Promise<void> {
    await (await this.getJobFiles(name))?.delete(name)
  }

  /** Reads each index, since a topic name may hold only a hash of the job's name. */
  async listRootDirectories(): Promise<string[]> {
    const topics = await this.connect()
    const visible = await topics.cluster.retry(() => topics.refreshVisible())
    const indexTopics = visible.map(({ name }) => name).filter(isCheckpointIndexTopic)
    const directories = await pLimit(CONCURRENT_INDEX_READS).map(indexTopics, async (topic) => {
      try {
        return (await new IndexLog(topics, topic).sync()).listDirectories()
      } catch (error) {
        // The job of another team, or of another release.
        if (hasCode(error, 'ACCESS_DENIED', 'NOT_FOUND', 'CHECKPOINT_DAMAGED', 'CHECKPOINT_TOO_NEW')) return []
        throw error
      }
    })
    return [...new Set(directories.flat().map((directory) => directory.split('/')[0]!))]
  }

  async close(): Promise<void> {
    this.closeController.abort()
  }

  /** Connects at first use. If no broker responds then, the call fails with `UNREACHABLE`, and the next tries again. */
  private connect(): Promise<Topics> {
    return (this.connection ??= Cluster.connect(
      { ...this.context, signal: AbortSignal.any([this.context.signal, this.closeController.signal]) },
      (cluster) => new Topics(cluster),
    ).catch((error: unknown) => {
      this.connection = undefined
      throw error
    }))
  }

  /** Undefined for a `path` that is in no directory. */
  private async getJobFiles(path: string): Promise<JobFiles | undefined> {
    const directory = path.slice(0, Math.max(path.indexOf('/'), 0))
    if (directory === '') return undefined
    const topics = await this.connect()
    return this.filesByDirectory.getOrInsertComputed(directory, () => new JobFiles(topics, unescape(directory)))
  }
}
