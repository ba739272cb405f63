import type { Client, Connection as ProtocolConnection, QueryResult, QueryResultRow } from 'pg'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { PeerDependencyLoader } from '../../core/util/peer-dependency.ts'
import { toMillraceError } from './errors.ts'
import type { PostgresSinkOptions } from './options.ts'

const CONNECT_TIMEOUT_MS = 10_000
/** Doubles after each timeout, so that a statement that is only slow completes in the end. */
const MIN_REPLY_TIMEOUT_MS = 15_000
const MAX_REPLY_TIMEOUT_MS = 600_000

export const peers = new PeerDependencyLoader(import.meta.url)

/** The messages of the COPY protocol, which the library implements but does not declare. */
interface CopyConnection extends ProtocolConnection {
  sendCopyFromChunk(chunk: Buffer): void
  endCopyFrom(): void
}

/** A session with PostgreSQL that reconnects at the next statement after it has failed. It runs one at a time. */
export class Connection implements Disposable {
  private readonly pg = peers.require<typeof import('pg')>('pg')
  private client: Client | undefined
  private replyTimeoutMs = MIN_REPLY_TIMEOUT_MS
  private readonly queuedStatements: string[] = []
  private queuedCopyData: Buffer | undefined

  constructor(
    private readonly options: Pick<PostgresSinkOptions<never>, 'url' | 'tls'>,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', this.disconnect)
  }

  /** Without `parameters`, `text` may hold several statements, and the rows are those of the last. */
  async query<Row extends QueryResultRow>(text: string, parameters?: unknown[]): Promise<Row[]> {
    if (parameters === undefined) return (await this.queryAll(text)).at(-1) as Row[]
    await this.flush()
    return (await this.run((client) => client.query<Row>(text, parameters))).rows
  }

  /** Runs the queued statements and then those of `text` in one round trip, and returns the rows of each. */
  async queryAll(text: string): Promise<QueryResultRow[][]> {
    const [statements, copyData] = this.takeQueued()
    const results = await this.run(
      (client) =>
        new Promise<QueryResult>((resolve, reject) => {
          const sql = [...statements, text].join(';\n')
          const query = new this.pg.Query(sql, (error, result) =>
            error ? reject(error) : resolve(result as QueryResult),
          )
          const handleCopyInResponse = (connection: CopyConnection): void => {
            connection.sendCopyFromChunk(copyData!)
            connection.endCopyFrom()
          }
          client.query(Object.assign(query, { handleCopyInResponse }))
        }),
    )
    return [results].flat().map(({ rows }) => rows)
  }

  /** Returns `text` as an SQL literal, for a statement that is sent with others and so can have no parameters. */
  quoteLiteral(text: string): string {
    return this.pg.escapeLiteral(text)
  }

  /** Runs a `COPY … FROM STDIN` statement on `data`. It is sent with the transaction's next statement or its commit. */
  async queueCopy(text: string, data: Buffer): Promise<void> {
    await this.flush()
    this.queuedStatements.push(text)
    this.queuedCopyData = data
  }

  /**
   * Runs statements that have no parameters, and whose result is not needed, with the transaction's next statement or its
   * commit. That saves a round trip, each of which leaves the server idle until the job's event loop turns.
   */
  queue(text: string): void {
    this.queuedStatements.push(text)
  }

  /** Runs `action` in a transaction, which it commits, or rolls back if `action` throws. */
  async runTransaction<Result>(action: () => Promise<Result>): Promise<Result> {
    try {
      // An acknowledged commit must survive a crash of the server, whatever the role's settings are.
      this.queue(`BEGIN ISOLATION LEVEL READ COMMITTED;
        SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`)
      const result = await action()
      await this.query('COMMIT')
      this.replyTimeoutMs = MIN_REPLY_TIMEOUT_MS
      return result
    } catch (error) {
      this.takeQueued()
      if (this.client) await this.query('ROLLBACK').catch(this.disconnect)
      throw error
    }
  }

  [Symbol.dispose](): void {
    this.signal.removeEventListener('abort', this.disconnect)
    this.disconnect()
  }

  private readonly disconnect = (): void => {
    // Tells the server that the session ends on purpose, and does not wait for its answer.
    this.client?.end(() => {})
    this.client?.connection.stream.destroy()
    this.client = undefined
  }

  private async flush(): Promise<void> {
    if (this.queuedStatements.length > 0) await this.queryAll('')
  }

  private takeQueued(): [statements: string[], copyData: Buffer | undefined] {
    const { queuedCopyData } = this
    this.queuedCopyData = undefined
    return [this.queuedStatements.splice(0), queuedCopyData]
  }

  private async run<Result>(action: (client: Client) => Promise<Result>): Promise<Result> {
    this.signal.throwIfAborted()
    const isConnected = this.client !== undefined
    const client = (this.client ??= this.createClient())
    const timeoutMs = isConnected ? this.replyTimeoutMs : CONNECT_TIMEOUT_MS + this.replyTimeoutMs
    const timer = setTimeout(() => {
      this.replyTimeoutMs = Math.min(2 * this.replyTimeoutMs, MAX_REPLY_TIMEOUT_MS)
      client.connection.stream.destroy(new Error(`no answer in ${timeoutMs} ms`))
    }, timeoutMs)
    let hasSession = isConnected
    try {
      if (!isConnected) await client.connect()
      hasSession = true
      return await action(client)
    } catch (error) {
      const failure = toMillraceError(error, `${client.host}:${client.port}`)
      if (!hasSession || failure.code === 'UNREACHABLE') this.disconnect()
      throw failure
    } finally {
      clearTimeout(timer)
    }
  }

  private createClient(): Client {
    const { url, tls } = this.options
    try {
      // A failure between two statements is reported by the next one.
      return new this.pg.Client({
        connectionString: url.trim(),
        ssl: tls && { ...tls },
        fallback_application_name: 'millrace',
        connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
        keepAlive: true,
      }).on('error', () => {})
    } catch (error) {
      throw new MillraceError('INVALID_OPTION', `postgresSink's url cannot be used: ${getErrorMessage(error)}`)
    }
  }
}
