import { inspect } from 'node:util'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionalFunctions, checkOptionNames } from '../../core/util/options.ts'
import { REFUSAL_OPTION_NAMES, type RefusalOptions } from '../kafka/sink/refusal-options.ts'

/** The TLS settings of `postgresSink`. The server's certificate and name are always verified. */
export interface PostgresTlsOptions {
  /** The PEM text of the certificate authorities to trust instead of Node's defaults. */
  ca?: string | Buffer
  /** The PEM text of the client certificate, for mutual TLS. */
  cert?: string | Buffer
  /** The PEM text of the private key of `cert`. */
  key?: string | Buffer
}

/** The options of {@link postgresSink}. */
export interface PostgresSinkOptions<T> extends RefusalOptions {
  /** `postgres://USER:PASSWORD@HOST:PORT/DATABASE`. What it omits is taken from `PGPASSWORD` and the like. */
  url: string
  /** `TABLE` or `SCHEMA.TABLE`, spelt exactly as the catalog has it, with no quotes. It must exist. */
  table: string
  /** The columns of a unique index. With them the sink upserts and deletes, and without them it inserts. */
  key?: readonly string[]
  /** Returns the record's values by column name. Default: the record's fields are the columns. */
  row?: (record: T) => object
  /** Selects the records that delete their row. Default: a `{ key, value }` whose `value` is `null`. Requires `key`. */
  isDeleted?: (record: T) => boolean
  /** Enables TLS. Alternatively, put `sslmode` and `sslrootcert` in the URL. */
  tls?: PostgresTlsOptions
}

const OPTION_NAMES = ['url', 'table', 'key', 'row', 'isDeleted', 'tls', ...REFUSAL_OPTION_NAMES]

export function checkOptions<T>(options: PostgresSinkOptions<T>): void {
  checkOptionNames(options ?? {}, OPTION_NAMES, 'postgresSink')
  const url = parseUrl(options?.url)
  const { table, key, tls } = options
  if (!isName(table)) throw createOptionError(`table must be the name of a table, not ${inspect(table)}`)
  if (
    key !== undefined &&
    !(Array.isArray(key) && key.length > 0 && key.every(isName) && new Set(key).size === key.length)
  )
    throw createOptionError(`key must be a list of distinct column names, such as ['id'], not ${inspect(key)}`)
  checkOptionalFunctions(options, ['row', 'isDeleted'], 'postgresSink')
  if (options.isDeleted && !key) throw createOptionError('isDeleted requires key, the columns that identify a row')
  if (tls === undefined) return
  if (typeof tls !== 'object' || tls === null) throw createOptionError('tls must be an object, such as {} or { ca }')
  checkOptionNames(tls, ['ca', 'cert', 'key'], "postgresSink's tls")
  if (url.searchParams.keys().some((name) => name.startsWith('ssl')))
    throw createOptionError("tls cannot be combined with the URL's ssl parameters")
}

/** The error includes no part of the URL: in a malformed URL, any part may be the password. */
function parseUrl(text: unknown): URL {
  // The URL class requires a host after credentials, which a URL for a Unix socket omits.
  const url = typeof text === 'string' ? URL.parse(text.trim().replace('@/', '@localhost/')) : null
  const mayHavePasswordInPath = url?.hash || (url?.pathname || url?.search)?.includes('@')
  if (url && /^postgres(ql)?:\/\//.test(url.href) && !mayHavePasswordInPath) return url
  throw createOptionError(
    'url must be postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any / ? # % in the password percent-encoded',
  )
}

function isName(name: unknown): name is string {
  return typeof name === 'string' && name !== '' && !name.includes('\0')
}

function createOptionError(problem: string): MillraceError {
  return new MillraceError('INVALID_OPTION', `postgresSink's ${problem}`)
}
