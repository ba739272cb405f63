import { hash } from 'node:crypto'
import type { SinkContext } from '../../core/spi/sink.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Connection } from './connection.ts'
import { quoteIdentifier } from './table.ts'

const TABLE_NAME = 'millrace_sink_progress'
const PRIVILEGES = ['SELECT', 'INSERT', 'UPDATE', 'DELETE']
/** A row is deleted once it is this old and its subtask has this many newer rows, which no checkpoint can outlast. */
const RETENTION_DAYS = 30
const MIN_RETAINED_ROWS = 100
/** How long another session may deliver a writer's rows before it is taken as abandoned. */
const MAX_RIVAL_TRANSACTION_SECONDS = 5
/** The `refused_position` of the row that holds a writer's progress. */
const NOT_REFUSED = -1

/** A record that the server has refused. */
export interface Refusal {
  readonly position: number
  readonly reason: string
}

/**
 * The table that makes delivery exactly-once. It has one row for each writer, which is updated in the transaction that
 * applies the writer's rows, and one for each refusal that a restart may have to report again. It lives in the schema
 * of the sink's table.
 */
export class ProgressTable {
  private readonly sqlName: string
  private readonly definition: string
  private readonly owner: (string | number)[]

  constructor(
    private readonly connection: Connection,
    private readonly schema: string,
    { jobName, operatorId, subtaskIndex }: Pick<SinkContext, 'jobName' | 'operatorId' | 'subtaskIndex'>,
  ) {
    this.sqlName = `${quoteIdentifier(schema)}.${TABLE_NAME}`
    this.definition =
      `CREATE TABLE IF NOT EXISTS ${this.sqlName} (writer_id uuid, refused_position bigint, job text NOT NULL, ` +
      'sink text NOT NULL, subtask integer NOT NULL, position bigint NOT NULL, reason text, ' +
      'updated_at timestamptz NOT NULL, PRIMARY KEY (writer_id, refused_position))'
    this.owner = [jobName, operatorId, subtaskIndex]
  }

  /** Returns whether the table exists. Throws `ACCESS_DENIED` if the user can neither use nor create it. */
  async checkAccess(): Promise<boolean> {
    const [access] = await this.connection.query<{ exists: boolean; isUsable: boolean | null; mayCreate: boolean }>(
      `SELECT to_regclass($1) IS NOT NULL AS exists, has_schema_privilege($2, 'CREATE') AS "mayCreate",
        (SELECT bool_and(has_table_privilege(to_regclass($1), name)) FROM unnest($3::text[]) AS name) AS "isUsable"`,
      [this.sqlName, this.schema, PRIVILEGES],
    )
    if (access!.exists ? access!.isUsable : access!.mayCreate) return access!.exists
    throw new MillraceError(
      'ACCESS_DENIED',
      `postgresSink records its progress in ${this.sqlName}, which the PostgreSQL user may not ` +
        `${access!.exists ? 'use' : 'create'}. Have its owner run: ${access!.exists ? '' : `${this.definition}; `}` +
        `GRANT ${PRIVILEGES.join(', ')} ON ${this.sqlName} TO <user>`,
    )
  }

  /** Creates the table if it is missing, and deletes this subtask's expired rows. */
  async prepare(): Promise<void> {
    const { connection, sqlName } = this
    const exists = await this.checkAccess()
    await connection.runTransaction(async () => {
      // Concurrent CREATE TABLE IF NOT EXISTS statements can fail on the catalog's unique indexes.
      if (!exists) await connection.query(`SELECT pg_advisory_xact_lock(${getLockKey(sqlName)}); ${this.definition}`)
      await connection.query(
        `DELETE FROM ${sqlName} WHERE updated_at < now() - interval '${RETENTION_DAYS} days' AND writer_id IN (
          SELECT writer_id FROM ${sqlName} WHERE (job, sink, subtask, refused_position) = ($1, $2, $3, ${NOT_REFUSED})
          ORDER BY updated_at DESC OFFSET ${MIN_RETAINED_ROWS})`,
        this.owner,
      )
    })
  }

  /**
   * Excludes all other sessions from the writer's rows until the transaction ends, and returns the position of its
   * first row that has not been applied. Throws `UNREACHABLE` while another session has the lock: one whose connection
   * was lost, or one of a process that has been replaced.
   */
  async lock(writerId: string): Promise<number> {
    const { connection } = this
    const lockKey = getLockKey(writerId)
    // The second statement has a snapshot of its own, from after the lock was taken.
    const results = await connection.queryAll(
      `SELECT pg_try_advisory_xact_lock(${lockKey}) AS "isHeld"; SELECT position::float8 FROM ${this.sqlName}
        WHERE writer_id = ${connection.quoteLiteral(writerId)} AND refused_position = ${NOT_REFUSED}`,
    )
    const [[lock], [row]] = results.slice(-2) as [{ isHeld: boolean }[], { position: number }[]]
    if (!lock!.isHeld) {
      // No server timeout ends a session whose client has frozen within a COPY, and its rows would block ours.
      await connection.query(`SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND granted AND (classid, objid) = (${lockKey}) AND objsubid = 2
          AND usename = session_user AND xact_start < now() - interval '${MAX_RIVAL_TRANSACTION_SECONDS} seconds'`)
      throw new MillraceError('UNREACHABLE', 'An earlier session that delivers the same rows has not ended')
    }
    return row?.position ?? 0
  }

  /** Sets the writer's `position`, and deletes its refusals below `replayPosition`. Requires `lock`. */
  update(writerId: string, position: number, replayPosition: number): void {
    const { connection, sqlName } = this
    const [job, sink, subtask, id] = [...this.owner, writerId].map((value) => connection.quoteLiteral(String(value)))
    connection.queue(
      `DELETE FROM ${sqlName} WHERE writer_id = ${id} AND refused_position BETWEEN 0 AND ${replayPosition - 1};
      INSERT INTO ${sqlName} (job, sink, subtask, writer_id, refused_position, position, updated_at)
        VALUES (${job}, ${sink}, ${subtask}, ${id}, ${NOT_REFUSED}, ${position}, now())
        ON CONFLICT (writer_id, refused_position) DO UPDATE SET position = EXCLUDED.position, updated_at = now()`,
    )
  }

  /** Requires `lock`, and an `update` past the refusal's position in the same transaction. */
  async addRefusal(writerId: string, { position, reason }: Refusal): Promise<void> {
    await this.connection.query(
      `INSERT INTO ${this.sqlName} (job, sink, subtask, writer_id, refused_position, position, reason, updated_at)
        VALUES ($1, $2, $3, $4, $5, $5, $6, now())`,
      [...this.owner, writerId, position, reason],
    )
  }

  /** Returns the writer's refusals from `start` up to but excluding `end`, in order. */
  listRefusals(writerId: string, start: number, end: number): Promise<Refusal[]> {
    return this.connection.query<Refusal>(
      `SELECT position::float8, reason FROM ${this.sqlName}
        WHERE writer_id = $1 AND refused_position >= $2 AND refused_position < $3 ORDER BY refused_position`,
      [writerId, start, end],
    )
  }
}

/** Returns the two arguments of an advisory lock function, as SQL. */
function getLockKey(name: string): string {
  const digest = hash('sha256', name, 'buffer')
  return `${digest.readUInt32BE(0) >>> 1}, ${digest.readUInt32BE(4) >>> 1}`
}
