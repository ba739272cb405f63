import { isIP } from 'node:net'
import { inspect } from 'node:util'
import { MillraceError } from '../../core/util/errors.ts'

export interface ListenAddress {
  /** The name of the option that specified it, for error messages. */
  readonly option: string
  readonly host: string
  readonly port: number
}

const ADDRESS_PATTERN = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]+))?:)?(\d{1,5})$/i

/** Parses `[HOST:]PORT`. The default host is the loopback address. */
export function parseAddress(address: number | string, option: string): ListenAddress {
  const [, ipv6, name, digits] = ADDRESS_PATTERN.exec(String(address).trim()) ?? []
  if (Number(digits) <= 65_535) return { option, host: ipv6 ?? name ?? '127.0.0.1', port: Number(digits) }
  throw new MillraceError('INVALID_OPTION', `${option} must be a port, or HOST:PORT, not ${inspect(address)}`)
}

/**
 * Protects against DNS rebinding. Such requests carry the attacker's domain in the Host header, so only IP addresses,
 * `localhost` and `names` are accepted.
 */
export function isKnownHost(header: string | undefined, names: readonly string[]): boolean {
  const host =
    header
      ?.toLowerCase()
      .replace(/:\d+$/, '')
      .replace(/^\[(.*)\]$/, '$1') ?? ''
  return isIP(host) !== 0 || ['localhost', ...names].some((name) => name.toLowerCase() === host)
}
