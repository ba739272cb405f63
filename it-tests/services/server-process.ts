import { spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { getErrorMessage } from '../../core/util/errors.ts'
import { waitFor } from '../support/wait-for.ts'

const START_TIMEOUT_MS = 110_000

// Replaces the shell with the server, and kills it when standard input closes, so a crashed test run leaks no process.
const WATCHDOG_SCRIPT = 'exec 3<&0; (read -r _ <&3; kill -9 $$ 2>/dev/null) & exec "$@" 3<&- </dev/null'

export interface Stoppable {
  stop(): Promise<void>
}

/** A server that runs as a child process, in a temporary directory that lasts until `stop`. */
export class ServerProcess implements Stoppable {
  readonly directory: string
  private running: ChildProcess | undefined
  private launch: { command: string[]; isReady: () => Promise<unknown> } | undefined

  /** Without `systemUser`, the server runs as this process's user. */
  constructor(
    private readonly name: string,
    private readonly systemUser?: { uid: number; gid: number },
  ) {
    this.directory = mkdtempSync(join(tmpdir(), `millrace-${name}-`))
  }

  get pid(): number | undefined {
    return this.running?.pid
  }

  get log(): string {
    return readFileSync(join(this.directory, 'log'), 'utf8')
  }

  /** Resolves once `isReady` gives a truthy result. */
  async start(command: string[], isReady: () => Promise<unknown>): Promise<void> {
    this.launch = { command, isReady }
    this.spawn(command)
    try {
      await waitFor(() => !this.running || isReady(), { what: 'it to become ready', timeout: START_TIMEOUT_MS })
      if (!this.running) throw new Error('it exited')
    } catch (error) {
      const log = this.log.slice(-3000)
      await this.stop()
      throw new Error(`${this.name} did not start: ${getErrorMessage(error)}\n${log}`)
    }
  }

  /** Ends the process and keeps its data. */
  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    if (!this.running) return
    this.running.kill(signal)
    await once(this.running, 'exit')
  }

  /** Starts it again with the same ports and data, killing it first if it still runs. */
  async restart(): Promise<void> {
    await this.kill()
    await this.start(this.launch!.command, this.launch!.isReady)
  }

  async stop(): Promise<void> {
    await this.kill()
    await rm(this.directory, { recursive: true, force: true })
  }

  private spawn(command: string[]): void {
    const log = openSync(join(this.directory, 'log'), 'a')
    const child = spawn('sh', ['-c', WATCHDOG_SCRIPT, 'sh', ...command], {
      ...this.systemUser,
      cwd: this.directory,
      stdio: ['pipe', log, log],
    })
    closeSync(log)
    this.running = child
    child.once('exit', () => (this.running = undefined))
  }
}

export async function stopAll(servers: readonly Stoppable[]): Promise<void> {
  await Promise.all(servers.map((server) => server.stop()))
}

/** Waits for servers that start concurrently. If one fails, stops the others. */
export async function waitForAllStarted<Server extends Stoppable>(starting: Promise<Server>[]): Promise<Server[]> {
  const results = await Promise.allSettled(starting)
  const started = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))
  const failure = results.find((result) => result.status === 'rejected')
  if (!failure) return started
  await stopAll(started)
  throw failure.reason
}
