import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

export const MILLRACE = [process.execPath, fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))]

/** `{ parallelism: 2, cluster: true }` stands for `['--parallelism', '2', '--cluster']`. */
export type Flags = readonly string[] | Record<string, string | number | true>

export interface ProcessOptions {
  /** Added to this process's environment. */
  env?: Record<string, string>
  cwd?: string
  /** What the arguments are given to. Default: `MILLRACE`. */
  command?: readonly string[]
}

/** Matches the log line of each recovery, by the error code that it carries. */
export const RECOVERY_CODES = /STALE_STATE|TRANSACTION_ABORTED|CHECKPOINT_TIMEOUT|UNREACHABLE/

const running = new Set<CliProcess>()

/** The built `millrace` command in a process of its own. */
export class CliProcess {
  stdout = ''
  stderr = ''
  /** Undefined while it runs, and null if a signal ended it. */
  exitCode: number | null | undefined
  /** Resolves to the exit code, once all output is in. */
  readonly exited: Promise<number | null>
  private readonly child: ChildProcessWithoutNullStreams

  constructor(args: readonly string[], { env, cwd, command = MILLRACE }: ProcessOptions = {}) {
    this.child = spawn(command[0]!, [...command.slice(1), ...args], { cwd, env: { ...process.env, ...env } })
    this.child.stdout.setEncoding('utf8').on('data', (text: string) => (this.stdout += text))
    this.child.stderr.setEncoding('utf8').on('data', (text: string) => (this.stderr += text))
    running.add(this)
    this.exited = once(this.child, 'close').then(() => {
      running.delete(this)
      return (this.exitCode = this.child.exitCode)
    })
  }

  get pid(): number {
    return this.child.pid!
  }

  /** Sends a signal that need not end it, such as SIGSTOP or SIGCONT. */
  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal)
  }

  /** Sends a signal and waits for the exit code. */
  kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | null> {
    this.signal(signal)
    return this.exited
  }
}

/** Starts `millrace run`. */
export function startJob(jobPath: string, flags: Flags = [], options?: ProcessOptions): CliProcess {
  return new CliProcess(['run', jobPath, ...toArguments(flags)], options)
}

/** For `afterEach`, so that a failed test leaves no process behind. */
export async function killJobs(): Promise<void> {
  await Promise.all([...running].map((job) => job.kill()))
}

function toArguments(flags: Flags): readonly string[] {
  if (Array.isArray(flags)) return flags
  return Object.entries(flags).flatMap(([name, value]) => (value === true ? `--${name}` : [`--${name}`, String(value)]))
}
