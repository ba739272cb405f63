import { inspect } from 'node:util'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import type { Connection } from './connection.ts'

/** A column of the sink's table. Its types are those that remain when domains are resolved. */
export interface Column {
  readonly name: string
  /** As SQL, with no length or precision, since an explicit cast to one would truncate the value. */
  readonly sqlType: string
  /** The catalog's name for the type, or for that of the elements of an array. */
  readonly scalarType: string
  readonly isArray: boolean
  /** Whether omitting the column may store something other than `NULL`. */
  readonly hasDefault: boolean
  readonly isGenerated: boolean
}

export interface Table {
  /** As the `table` option has it. */
  readonly name: string
  readonly sqlName: string
  readonly schema: string
  /** Whether `COPY` does what `INSERT` would: there are no rules, no row-level security, and it is no view. */
  readonly supportsCopy: boolean
  /** By name, in the table's order. */
  readonly columns: ReadonlyMap<string, Column>
}

interface Relation {
  oid: number
  schema: string
  name: string
  supportsCopy: boolean
  isWritable: boolean
}

// A name with a dot is first taken as a table's, and then as SCHEMA.TABLE.
const RELATION_QUERY = `
  SELECT c.oid, n.nspname AS schema, c.relname AS name,
    c.relkind IN ('r', 'p') AND NOT c.relhasrules AND NOT c.relrowsecurity AS "supportsCopy",
    has_any_column_privilege(c.oid, 'INSERT') AS "isWritable"
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'f') AND c.oid = coalesce(to_regclass($1), to_regclass($2))`

const COLUMNS_QUERY = `
  WITH RECURSIVE resolved AS (
    SELECT attnum, attname, atttypid AS type_id, atthasdef OR attidentity <> '' AS has_default, attgenerated
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, typbasetype, has_default OR typdefault IS NOT NULL, attgenerated
    FROM resolved JOIN pg_type t ON t.oid = type_id AND t.typtype = 'd'
  )
  SELECT attname AS name, format_type(t.oid, -1) AS "sqlType", coalesce(base.typname, e.typname, t.typname) AS "scalarType",
    e.oid IS NOT NULL AS "isArray", has_default OR c.relkind IN ('v', 'f') AS "hasDefault", attgenerated <> '' AS "isGenerated"
  FROM resolved JOIN pg_type t ON t.oid = type_id AND t.typtype <> 'd'
    JOIN pg_class c ON c.oid = $1
    LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typcategory = 'A'
    LEFT JOIN pg_type base ON base.oid = e.typbasetype
  ORDER BY attnum`

export function quoteIdentifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`
}

/** Reads the table's definition. Throws unless the session can insert into it, and upsert by `key` if that is given. */
export async function inspectTable(connection: Connection, name: string, key?: readonly string[]): Promise<Table> {
  const qualifiedName = /^([^.]+)\.(.+)$/s.exec(name)?.slice(1).map(quoteIdentifier).join('.')
  const [relation] = await connection.query<Relation>(RELATION_QUERY, [quoteIdentifier(name), qualifiedName])
  if (!relation) {
    throw new MillraceError(
      'NOT_FOUND',
      `PostgreSQL has no table ${inspect(name)}. Create it, or check the database in the URL. Names are ` +
        'case-sensitive, and a table outside the search path is named SCHEMA.TABLE',
    )
  }
  const { oid, schema, supportsCopy } = relation
  const sqlName = `${quoteIdentifier(schema)}.${quoteIdentifier(relation.name)}`
  if (!relation.isWritable)
    throw new MillraceError('ACCESS_DENIED', `The PostgreSQL user lacks the privilege INSERT on ${sqlName}`)
  const columns = await connection.query<Column>(COLUMNS_QUERY, [oid])
  const table = {
    name,
    sqlName,
    schema,
    supportsCopy,
    columns: new Map(columns.map((column) => [column.name, column])),
  }
  if (key) await checkKey(connection, table, key)
  return table
}

/** Returns the sentence that tells a user that `name` is not a column. */
export function describeMissingColumn(table: Table, name: string): string {
  const names = [...table.columns.keys()].join(', ')
  return `The table ${inspect(table.name)} has no column ${inspect(name, { maxStringLength: 100 })}. It has: ${names}`
}

/** The planner decides whether a unique index matches, so the check cannot differ from the real statement. */
async function checkKey(connection: Connection, table: Table, key: readonly string[]): Promise<void> {
  const missing = key.find((name) => !table.columns.has(name))
  if (missing !== undefined)
    throw new MillraceError('INVALID_OPTION', `postgresSink's key is wrong. ${describeMissingColumn(table, missing)}`)
  const list = key.map(quoteIdentifier).join(', ')
  try {
    await connection.query(`EXPLAIN INSERT INTO ${table.sqlName} (${list}) OVERRIDING SYSTEM VALUE
      SELECT ${list} FROM ${table.sqlName} ON CONFLICT (${list}) DO NOTHING`)
  } catch (error) {
    if (!hasCode(error, 'REQUEST_REFUSED') || !error.message.includes('SQLSTATE 42P10')) throw error
    throw new MillraceError(
      'INVALID_OPTION',
      `postgresSink's key needs a primary key or a unique index on exactly its columns. Run: ` +
        `CREATE UNIQUE INDEX ON ${table.sqlName} (${list})`,
    )
  }
}
