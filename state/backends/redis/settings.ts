import { readFileSync } from 'node:fs'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { checkOptionNames } from '../../../core/util/options.ts'
import { parseRedisUrl, type RedisAddress } from './url.ts'

/** The TLS settings of `redisBackend` and `redisSink`. */
export interface RedisTlsOptions {
  /** The PEM text of the certificate authorities to trust instead of Node's defaults. */
  ca?: string | Buffer
  /** The PEM text of the client certificate, for mutual TLS. */
  cert?: string | Buffer
  /** The PEM text of the private key of `cert`. */
  key?: string | Buffer
  /** The name to verify in the server's certificate. Default: the host name. */
  servername?: string
}

/** The options of `redisBackend`. */
export interface RedisBackendOptions {
  /** `redis://HOST:PORT/DB`, `redis+sentinel://HOST:PORT,…/MASTER` or `redis+cluster://HOST:PORT,…`; `rediss` for TLS. */
  url: string
  /** The ACL user. This and the following options override those in the URL. */
  username?: string
  /** The password of `username`, or of the default user. */
  password?: string
  /** The ACL user for the sentinels. */
  sentinelUsername?: string
  /** The password for the sentinels. */
  sentinelPassword?: string
  /** The prefix of every Redis key. Default: `millrace:`. */
  keyPrefix?: string
  /** Enables TLS, regardless of the URL's scheme. */
  tls?: RedisTlsOptions
}

/** Validated connection options. */
export interface RedisSettings extends Omit<RedisBackendOptions, 'url'> {
  address: RedisAddress
  keyPrefix: string
}

const TEXT_OPTIONS = ['username', 'password', 'sentinelUsername', 'sentinelPassword', 'keyPrefix'] as const
const PEM_OPTIONS = ['ca', 'cert', 'key'] as const
const TLS_OPTIONS = [...PEM_OPTIONS, 'servername']

/** Validates `options`, and merges them with those in their URL. `owner` names the function that takes them. */
export function toRedisSettings(options: RedisBackendOptions, owner: string): RedisSettings {
  if (typeof options !== 'object' || options === null) {
    throw new MillraceError('INVALID_OPTION', `${owner} takes an object, such as { url: 'redis://localhost:6379' }`)
  }
  checkOptionNames(options, ['url', ...TEXT_OPTIONS, 'tls'], owner)
  const { address, parameters, ...credentials } = parseRedisUrl(options.url)
  checkOptionNames(parameters, [...TEXT_OPTIONS, ...TLS_OPTIONS], 'The Redis URL')

  const settings: RedisSettings = { address, keyPrefix: 'millrace:', ...credentials }
  for (const name of TEXT_OPTIONS) {
    const value: unknown = options[name] ?? parameters[name]
    if (typeof value === 'string') settings[name] = value
    else if (value !== undefined) throw new MillraceError('INVALID_OPTION', `${owner}'s ${name} must be a string`)
  }
  if (address.secure || options.tls || TLS_OPTIONS.some((name) => name in parameters)) {
    settings.tls = toTls(options.tls ?? {}, parameters, owner)
  }
  return settings
}

function toTls(options: RedisTlsOptions, parameters: Record<string, string>, owner: string): RedisTlsOptions {
  checkOptionNames(options, TLS_OPTIONS, `${owner}'s tls`)
  const tls: RedisTlsOptions = { servername: options.servername ?? parameters.servername }
  // Converted to strings, because a Buffer arrives in another thread as a plain Uint8Array.
  for (const name of PEM_OPTIONS) tls[name] = options[name]?.toString() ?? readPem(name, parameters[name])
  return tls
}

function readPem(name: string, path: string | undefined): string | undefined {
  try {
    return path === undefined ? undefined : readFileSync(path, 'utf8')
  } catch (error) {
    throw new MillraceError(
      'INVALID_OPTION',
      `'${name}' in the Redis URL must name a PEM file: ${getErrorMessage(error)}`,
    )
  }
}
