import { MillraceError } from '../../../core/util/errors.ts'

export interface HostAndPort {
  host: string
  port: number
}

export interface RedisAddress {
  /** The URL without credentials or parameters. */
  description: string
  topology: 'standalone' | 'sentinel' | 'cluster'
  secure: boolean
  hosts: HostAndPort[]
  masterName: string | undefined
  db: number
}

export interface RedisUrl {
  address: RedisAddress
  username: string | undefined
  password: string | undefined
  parameters: Record<string, string>
}

const FORMS =
  'redis://[USER:PASSWORD@]HOST[:PORT][/DB], redis+sentinel://HOST:PORT,…/MASTER[/DB] or redis+cluster://HOST:PORT,… ' +
  '(rediss for TLS), with any / ? # % in the password percent-encoded'

// The URL class accepts only one host, so the host list is extracted first.
const PARTS = /^(rediss?)(?:\+(sentinel|cluster))?:\/\/([^/?#]*@)?([^/?#@]+)([/?][^#@]*)?$/

export function parseRedisUrl(text: unknown): RedisUrl {
  const match = typeof text === 'string' ? PARTS.exec(text.trim()) : null
  if (!match) throw createUrlError('is not understood')
  const [, scheme, variant, credentials = '', hostList = '', rest = ''] = match
  const topology = (variant ?? 'standalone') as RedisAddress['topology']
  const hosts = hostList.split(',').map((host) => parseHost(host.trim(), topology === 'sentinel' ? 26379 : 6379))
  if (topology === 'standalone' && hosts.length > 1) throw createUrlError('names several hosts')

  const url = new URL(`redis://${credentials}host${rest}`)
  const description = `${scheme}${variant ? `+${variant}` : ''}://${hostList}${url.pathname}`
  return {
    address: { description, topology, secure: scheme === 'rediss', hosts, ...parsePath(url.pathname, topology) },
    username: decode(url.username) || undefined,
    password: decode(url.password) || undefined,
    // In a password, a plus sign is not a space.
    parameters: Object.fromEntries(new URLSearchParams(url.search.replaceAll('+', '%2B'))),
  }
}

function parseHost(text: string, defaultPort: number): HostAndPort {
  const url = URL.parse(`redis://${text}`)
  if (!url?.hostname) throw createUrlError('has a bad host or port')
  return { host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || defaultPort) }
}

function parsePath(path: string, topology: RedisAddress['topology']): Pick<RedisAddress, 'masterName' | 'db'> {
  const segments = path.split('/').filter(Boolean).map(decode)
  const masterName = topology === 'sentinel' ? segments.shift() : undefined
  if (topology === 'sentinel' && !masterName) throw createUrlError("lacks the master's name")
  const db = segments.join('/') || '0'
  if (!/^\d+$/.test(db)) throw createUrlError('has a path that is not a database number')
  if (topology === 'cluster' && db !== '0') throw createUrlError('names a database, but a cluster has only one')
  return { masterName, db: Number(db) }
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text)
  } catch {
    throw createUrlError('has a stray %')
  }
}

/** The message includes no part of the URL: in a malformed URL, any part may be the password. */
function createUrlError(problem: string): MillraceError {
  return new MillraceError('INVALID_OPTION', `The Redis URL ${problem}. Write ${FORMS}`)
}
