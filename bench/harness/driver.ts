import { spawn, type ChildProcessByStdio } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import type { Readable, Writable } from 'node:stream'
import type { JobSpec } from '../jobs/settings.ts'
import type { RuleText } from './alert-rules.ts'
import type { Dataset } from './dataset.ts'
import { getJavaCommand } from './peers.ts'
import type { Progress } from './steady-state.ts'

/** The output's last stable offsets at one moment. */
export interface Commit {
  at: number
  offsets: number[]
}

export interface CheckResult {
  checked: number
  missing: number
  /** The first time at which an output record was readable although an earlier one is missing. */
  skippedAt: number | null
  /** One curve for each input partition. */
  progress: Progress[][]
}

export interface LiveLog {
  alerts: { sentAt: number; readAt: number; threshold: number }[]
  rules: { sentAt: number; threshold: number }[]
}

interface LiveFeed {
  input: string
  output: string
  partitions: number
  rules: string
  millis: number
  ruleEvery: number
}

/** The request and reply of each command. peers/driver implements them, and defines the field names. */
interface Commands {
  create: [{ topic: string; partitions: number }, true]
  delete: [{ naming: string }, true]
  load: [{ topic: string; dataset: Dataset; from: number; to: number; schemaId?: number }, true]
  rules: [{ topic: string; count: number; threshold: number }, true]
  produce: [{ topic: string; records: RuleText[] }, true]
  offsets: [{ topic: string; partitions: number }, number[]]
  groupOffsets: [{ group: string; topic: string }, number]
  abort: [{ topic: string; partitions: number }, number[]]
  expect: [JobSpec & { dataset: Dataset; threshold: number }, number]
  check: [{ topic: string; commits: Commit[] }, CheckResult]
  loadNexmark: [{ topic: string; partitions: number; eventCount: number }, true]
  checkNexmark: [{ topic: string; partitions: number; query: string; eventCount: number; isUpdating: boolean }, number]
  live: [LiveFeed, LiveLog]
}

/** A child process with Kafka's Java client, which writes all input and reads all output. */
export class Driver {
  private readonly replies: AsyncIterator<string>

  private constructor(private readonly child: ChildProcessByStdio<Writable, Readable, null>) {
    this.replies = createInterface(child.stdout)[Symbol.asyncIterator]()
  }

  static async start(brokers: string): Promise<Driver> {
    const [java, ...args] = await getJavaCommand('driver', ['-Xmx3g'])
    return new Driver(spawn(java!, [...args, brokers], { stdio: ['pipe', 'pipe', 'inherit'] }))
  }

  async request<Name extends keyof Commands>(command: Name, request: Commands[Name][0]): Promise<Commands[Name][1]> {
    this.child.stdin.write(`${JSON.stringify({ command, ...request })}\n`)
    const line = await this.replies.next()
    if (line.done) throw new Error('The Java driver has exited')
    const { result, error } = JSON.parse(line.value)
    if (error) throw new Error(error)
    return result
  }

  async stop(): Promise<void> {
    if (this.child.kill()) await once(this.child, 'exit')
  }
}
