import { setMaxListeners } from 'node:events'
import { Command, type Redis } from 'ioredis'
import { connectToNode } from './connect.ts'
import { toFatalError } from './errors.ts'
import { Pipeline } from './pipeline.ts'
import { CommandWriter, type ReplyReader } from './resp.ts'
import type { RedisSettings } from './settings.ts'
import type { HostAndPort } from './url.ts'
import { WriterPool } from './writer-pool.ts'

/** One Redis command on one key. */
export interface Request<Result> {
  key: Buffer
  /** The approximate encoded size of the command. Set for commands that may be large. */
  readonly byteCount?: number
  encode(out: CommandWriter): void
  decode(reply: ReplyReader): Result
}

interface SlotRange extends HostAndPort {
  first: number
  last: number
}

/**
 * Connections to the masters as of `connect`. After any error or redirection the caller replaces the client. ioredis
 * opens the connections, but uses twice as much CPU per row as Redis does, so commands are written directly to its
 * sockets.
 */
export class RedisClient {
  private readonly closing = new AbortController()
  private routes: { first: number; last: number; pipeline: Pipeline }[] = []
  private readonly pipelinesByKey = new Map<Buffer, Pipeline>()
  private readonly writerPool = new WriterPool()

  constructor(private readonly settings: RedisSettings) {
    setMaxListeners(0, this.closing.signal)
  }

  async connect(): Promise<void> {
    const { topology, hosts } = this.settings.address
    const ranges = topology === 'cluster' ? await this.fetchSlotRanges() : [{ ...hosts[0]!, first: 0, last: Infinity }]
    const pipelines = new Map<string, Promise<Pipeline>>()
    this.routes = await Promise.all(
      ranges.map(async ({ first, last, ...node }) => {
        const name = `${node.host}:${node.port}`
        if (!pipelines.has(name)) pipelines.set(name, this.connectToNode(node).then(createPipeline))
        return { first, last, pipeline: await pipelines.get(name)! }
      }),
    )
  }

  /** Sends `requests` with one write and one round trip per server, and returns their results in order. */
  async send<Result>(requests: readonly Request<Result>[]): Promise<Result[]> {
    const pipelines = requests.map(({ key }) => this.getPipeline(key))
    const replies = new Map<Pipeline, ReplyReader>()
    await Promise.all(
      [...new Set(pipelines)].map(async (pipeline) => {
        const pipelineRequests = requests.filter((_, index) => pipelines[index] === pipeline)
        const capacity = pipelineRequests.reduce((sum, { byteCount = 0 }) => sum + byteCount + 256, 0)
        await this.writerPool.withWriter(capacity, async (out) => {
          const commands = new CommandWriter(out)
          for (const request of pipelineRequests) request.encode(commands)
          replies.set(pipeline, await pipeline.exchange(out.view(), pipelineRequests.length))
        })
      }),
    )
    return requests.map((request, index) => request.decode(replies.get(pipelines[index]!)!))
  }

  close(): void {
    this.closing.abort()
  }

  private connectToNode(node: HostAndPort): Promise<Redis> {
    return connectToNode(this.settings, node, this.closing.signal)
  }

  private async fetchSlotRanges(): Promise<SlotRange[]> {
    let failure: unknown
    for (const seed of this.settings.address.hosts) {
      try {
        const redis = await this.connectToNode(seed)
        const slots = await redis.cluster('SLOTS').finally(() => redis.disconnect())
        return slots.map(([first, last, master]) => ({ first, last, host: master![0] || seed.host, port: master![1] }))
      } catch (error) {
        if (toFatalError(error, this.settings.address)) throw error
        failure = error
      }
    }
    throw failure
  }

  private getPipeline(key: Buffer): Pipeline {
    let pipeline = this.pipelinesByKey.get(key)
    if (!pipeline) {
      const slot = new Command('get', [key]).getSlot()
      pipeline = this.routes.find(({ first, last }) => first <= slot && slot <= last)?.pipeline
      if (!pipeline) throw new Error(`no node of the cluster serves slot ${slot}`)
      this.pipelinesByKey.set(key, pipeline)
    }
    return pipeline
  }
}

/** Detaches the socket from ioredis, which no longer reads or writes it but still closes it. */
function createPipeline(redis: Redis): Pipeline {
  return new Pipeline(redis.stream.removeAllListeners('data'))
}
