import { connect, type Socket } from 'node:net'
import { inspect } from 'node:util'
import { computeBackoffDelay } from '../../core/util/backoff.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { getSystemErrorCode } from '../../core/util/files.ts'
import type { Format } from '../../core/spi/format.ts'
import type { Counter } from '../../core/spi/metrics.ts'
import { checkOptionNames, checkOneOf, checkPositiveInteger } from '../../core/util/options.ts'
import type { PollResult, Source, SourceContext, SourceReader } from '../../core/spi/source.ts'
import { text } from '../../core/formats/index.ts'
import { openOnFirstSubtask } from './first-subtask.ts'
import { LINE_OPTIONS, LineReader, resolveLineOptions, type LineOptions } from './lines/line-reader.ts'

const RECONNECT_BACKOFF = { initialDelayMs: 50, maxDelayMs: 1000 }
const KEEP_ALIVE_MS = 30_000

/** Options of {@link socketSource}. `format` defaults to `text()`. */
export interface SocketSourceOptions<T> extends Partial<LineOptions<T>> {
  /** The server's host name or IP address. Default `127.0.0.1`. */
  host?: string
  /** The server's TCP port. */
  port: number
  /** Whether to retry after a failed or closed connection. Default true. */
  reconnect?: boolean
}

type ServerOptions = Required<Pick<SocketSourceOptions<unknown>, 'host' | 'port' | 'reconnect'>>

/**
 * A source that connects to a TCP server, such as `nc -lk 8888`, and decodes one record from each line. A line that
 * cannot be decoded is logged and skipped. The source is not replayable: a crash loses the lines since the last
 * checkpoint.
 *
 * @example
 * env.fromSource('lines', socketSource({ port: 8888 })).print()
 */
export function socketSource<T = string>(options: SocketSourceOptions<T>): Source<T> {
  checkOptionNames(options ?? {}, ['host', 'port', 'reconnect', ...LINE_OPTIONS], 'socketSource')
  const { host = '127.0.0.1', port, reconnect = true, format = text() as Format<T> } = options ?? {}
  if (typeof host !== 'string' || host === '') {
    throw new MillraceError('INVALID_OPTION', `socketSource's host must be a name or an address, not ${inspect(host)}`)
  }
  const server = {
    host,
    port: checkPositiveInteger(port, "socketSource's port", 65_535),
    reconnect: checkOneOf(reconnect, [true, false], "socketSource's reconnect"),
  }
  const lineOptions = resolveLineOptions({ ...options, format }, 'socketSource')
  return {
    description: `Socket ${host}:${port}`,
    rerunnable: true,
    // A connection for validation would consume lines intended for the running job.
    validate() {},
    open: openOnFirstSubtask((context) => new SocketReader(server, lineOptions, context)),
  }
}

class SocketReader<T> implements SourceReader {
  private readonly address: string
  private readonly lines: LineReader<T>
  private readonly skippedLines: Counter
  private socket: Socket
  private retryTimer: NodeJS.Timeout | undefined
  private retryCount = 0

  constructor(
    private readonly server: ServerOptions,
    options: Required<LineOptions<T>>,
    private readonly context: SourceContext<T>,
  ) {
    this.address = `${server.host}:${server.port}`
    this.skippedLines = context.counter('socket_lines_skipped')
    this.lines = new LineReader(this.address, options, context, { onBadLine: this.reject })
    this.socket = this.connect()
  }

  /**
   * Logs and skips the current line. It cannot be corrected and replayed, so failing the job would only lose more
   * lines.
   */
  readonly reject = (reason: string): void => {
    const line = this.lines.lineNumber
    this.skippedLines.inc()
    this.context.log.warn({ address: this.address, line }, `Skipped line ${line} from ${this.address}: ${reason}`)
  }

  poll(maxRecords: number): PollResult {
    if (this.retryTimer) return 'waiting'
    const { partition } = this.lines
    partition.caughtUp = false
    const result = this.lines.poll(maxRecords)
    partition.caughtUp = result !== 'more' && !partition.paused
    return result === 'finished' ? this.handleDisconnect(this.socket.errored) : result
  }

  close(): void {
    clearTimeout(this.retryTimer)
    this.socket.destroy()
  }

  private connect(): Socket {
    const { host, port } = this.server
    const socket = connect({ host, port, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS })
    // `poll` handles the error, after it has emitted the lines received before it.
    socket.on('error', () => {})
    socket.on('connect', () => {
      this.retryCount = 0
      this.context.log.info({ address: this.address }, `Connected to ${this.address}`)
    })
    this.lines.readFrom(socket)
    return socket
  }

  private handleDisconnect(error: Error | null): PollResult {
    if (this.lines.pendingByteCount > 0) {
      this.lines.lineNumber++
      this.reject('the connection was lost in the middle of the line')
    }
    const cause = error ? getSystemErrorCode(error) : 'closed by the server'
    const problem = `No connection to ${this.address} (${cause})`
    // Neither error uses the code `UNREACHABLE`, which the runtime would retry.
    if (cause === 'ENOTFOUND') throw new MillraceError('NOT_FOUND', `${problem}. Check the host's name`)
    const fix = `Start a server there, as with: nc -lk ${this.server.port}`
    if (!this.server.reconnect) {
      if (error) throw new MillraceError('NOT_FOUND', `${problem}. ${fix}`, { cause: error })
      this.lines.partition.finish()
      return 'finished'
    }
    if (this.retryCount === 0) this.context.log.warn({ address: this.address }, `${problem}; trying again. ${fix}`)
    this.scheduleReconnect()
    return 'waiting'
  }

  private scheduleReconnect(): void {
    const delayMs = computeBackoffDelay(this.retryCount++, RECONNECT_BACKOFF)
    this.retryTimer = setTimeout(() => {
      this.retryTimer = undefined
      this.socket = this.connect()
    }, delayMs)
  }
}
