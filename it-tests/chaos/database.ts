import { setTimeout as sleep } from 'node:timers/promises'
import { getPostgresUrl, queryPostgres, startPostgres, type PostgresServer } from '../services/postgres.ts'
import { startFaultProxy, type FaultProxy } from '../support/index.ts'
import type { TotalRow } from './table-checker.ts'

/** `totals` has no unique key, so nothing but the sink prevents a duplicate. `seq` records the order of insertion. */
const SCHEMA = `
  CREATE TABLE totals (seq bigserial, id int, key text, bucket int, amount int, total int);
  CREATE TABLE latest_totals (id int, key text, bucket int PRIMARY KEY, amount int, total int)`
const COLUMNS = 'id, key, bucket, amount, total'

/** The PostgreSQL server of one trial, which the job reaches through a fault proxy. */
export class Database {
  /** The number of replies to COMMIT that the job did not receive. */
  droppedCommitCount = 0

  private constructor(
    private readonly server: PostgresServer,
    private readonly proxy: FaultProxy,
  ) {}

  static async start(): Promise<Database> {
    const server = await startPostgres()
    await queryPostgres(server.url, SCHEMA)
    return new Database(server, await startFaultProxy(server.port))
  }

  get url(): string {
    return getPostgresUrl(this.proxy.port)
  }

  /** Stops the server with no checkpoint, so that it recovers from its log. */
  async restart(downtimeMs: number): Promise<void> {
    await this.server.kill()
    await sleep(downtimeMs)
    await this.server.restart()
  }

  /** Runs `work` while every commit takes effect and its reply is lost. `drop` leaves the connection open. */
  async dropCommitReplies(action: 'cut' | 'drop', work: (hasDropped: () => boolean) => Promise<void>): Promise<void> {
    const countBefore = this.droppedCommitCount
    this.proxy.intercept((chunk, direction) => {
      if (direction === 'request' || !chunk.includes('COMMIT\0')) return 'pass'
      this.droppedCommitCount++
      return action
    })
    await work(() => this.droppedCommitCount > countBefore).finally(() => this.proxy.heal())
  }

  async readTables(): Promise<{ inserted: TotalRow[]; upserted: TotalRow[] }> {
    const { url } = this.server
    return {
      inserted: await queryPostgres<TotalRow>(url, `SELECT ${COLUMNS} FROM totals ORDER BY seq`),
      upserted: await queryPostgres<TotalRow>(url, `SELECT ${COLUMNS} FROM latest_totals`),
    }
  }

  async stop(): Promise<void> {
    await Promise.all([this.proxy.stop(), this.server.stop()])
  }
}
