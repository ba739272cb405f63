import { readdirSync, readFileSync } from 'node:fs'
import type { Redis } from 'ioredis'
import type { Settings } from '../jobs/settings.ts'
import { sum } from './statistics.ts'
import type { Usage } from './steady-state.ts'

/** USER_HZ: the unit of CPU times in /proc, independent of the kernel's tick rate. */
const TICKS_PER_SECOND = 100

/** Samples the CPU time and memory of one run of a job. The CPU time includes Redis's, if that is the state backend. */
export class UsageMeter {
  readonly usage: Usage[] = [{ at: Date.now(), cpu: 0, compiler: 0 }]
  peakRssBytes = 0
  private compilerThreads: string[] | undefined

  private constructor(
    private readonly redis: Redis | undefined,
    private readonly initialRedisSeconds: number,
  ) {}

  static async start(redis: Redis, state: Settings['state']): Promise<UsageMeter> {
    return state === 'redis' ? new UsageMeter(redis, await readRedisCpuSeconds(redis)) : new UsageMeter(undefined, 0)
  }

  /** A JVM has all its compiler threads once it `hasCommitted`. The CPU time of `otherPids` is added. */
  async sample(pid: number, hasCommitted: boolean, otherPids: readonly number[] = []): Promise<void> {
    const at = Date.now()
    if (hasCommitted) this.compilerThreads ??= listCompilerThreads(pid)
    const compiler = sum((this.compilerThreads ?? []).map((thread) => readCpuSeconds(pid, thread)))
    const processSeconds = sum([pid, ...otherPids].map((each) => readCpuSeconds(each)))
    this.peakRssBytes = Math.max(this.peakRssBytes, readPeakRssBytes(pid))
    const redisSeconds = this.redis ? (await readRedisCpuSeconds(this.redis)) - this.initialRedisSeconds : 0
    this.usage.push({ at, cpu: processSeconds + redisSeconds, compiler })
  }
}

/** User and system time of a process with all its threads, or of one thread. */
export function readCpuSeconds(pid: number, thread?: string): number {
  const stat = readFileSync(thread ? `/proc/${pid}/task/${thread}/stat` : `/proc/${pid}/stat`, 'utf8')
  const afterName = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  return (Number(afterName[11]) + Number(afterName[12])) / TICKS_PER_SECOND
}

function readPeakRssBytes(pid: number): number {
  return Number(/VmHWM:\s*(\d+) kB/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) * 1024
}

/** A JVM's just-in-time compilers. They are among its first threads, and other processes have none. */
function listCompilerThreads(pid: number): string[] {
  return readdirSync(`/proc/${pid}/task`).filter((thread) => /^C[12] Compiler/.test(readThreadName(pid, thread)))
}

/** Queries the server, so that it also works for a server in a container. */
async function readRedisCpuSeconds(redis: Redis): Promise<number> {
  const amounts = (await redis.info('cpu')).matchAll(/^used_cpu_(?:sys|user)(?:_children)?:([\d.]+)/gm)
  return [...amounts].reduce((sum, [, seconds]) => sum + Number(seconds), 0)
}

function readThreadName(pid: number, thread: string): string {
  try {
    return readFileSync(`/proc/${pid}/task/${thread}/comm`, 'utf8')
  } catch {
    return 'ended since it was listed'
  }
}
