import { validateHeaderName, validateHeaderValue } from 'node:http'
import { unescape } from 'node:querystring'
import { inspect } from 'node:util'
import { toTimerMillis, type Duration } from '../../core/util/duration.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionNames, checkPositiveInteger } from '../../core/util/options.ts'
import { REFUSAL_OPTION_NAMES, type RefusalOptions } from '../kafka/sink/refusal-options.ts'

const DEFAULT_TIMEOUT = '30s'
const DEFAULT_BACKOFF = '100ms'
/** Shorter text is too likely to occur in a response by chance. */
const MIN_SECRET_LENGTH = 6
const COMPUTED_HEADERS = ['content-length', 'transfer-encoding', 'idempotency-key']

/** How a request is retried after a network error, a timeout, or the status 408, 425, 429 or 5xx. */
export interface HttpRetryOptions {
  /** The number of attempts after which the request counts as refused. Default: no limit, so an outage is waited out. */
  attempts?: number
  /** The delay before the first retry. It doubles with each retry, up to 10 s. Default: `'100ms'`. */
  backoff?: Duration
}

/** The options that `httpSink` and `alertmanagerSink` share. */
export interface HttpEndpointOptions extends RefusalOptions {
  /** An `http:` or `https:` URL. A user and password in it are sent as Basic authentication. Only its origin is logged. */
  url: string | URL
  /** Sent with every request. They are never logged. */
  headers?: Readonly<Record<string, string>>
  /** How long one attempt may take. Default: `'30s'`. */
  timeout?: Duration
  /** How a failed request is retried. */
  retry?: HttpRetryOptions
  /** The PEM text of the certificate authorities to trust, and of a client certificate and its key. */
  tls?: { ca?: string | Buffer; cert?: string | Buffer; key?: string | Buffer }
}

export const ENDPOINT_OPTION_NAMES = ['url', 'headers', 'timeout', 'retry', 'tls', ...REFUSAL_OPTION_NAMES]

/** Validated `HttpEndpointOptions`. */
export interface Endpoint {
  /** Without credentials. Its path and query may be secret. */
  readonly url: URL
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string>>
  readonly timeoutMs: number
  readonly maxAttempts: number
  readonly backoffMs: number
  readonly tls: HttpEndpointOptions['tls']
  /** What must be removed from a response before it is logged, longest first. */
  readonly secrets: readonly string[]
}

/** No error quotes the URL or a header's value. `owner` names the sink. */
export function resolveEndpoint(options: HttpEndpointOptions, owner: string): Endpoint {
  const url = URL.parse(String(options.url))
  // An unescaped # in a password turns the user into the host, and the rest into the fragment.
  if (!url || !/^https?:$/.test(url.protocol) || url.hash.includes('@'))
    throw new MillraceError(
      'INVALID_OPTION',
      `${owner}'s url must be an http:// or https:// URL, with any / ? # in its password percent-encoded`,
    )
  const { retry = {}, tls } = options
  for (const [name, value] of Object.entries({ retry, tls: tls ?? {}, headers: options.headers ?? {} })) {
    if (Object.prototype.toString.call(value) !== '[object Object]')
      throw new MillraceError('INVALID_OPTION', `${owner}'s ${name} must be a plain object`)
  }
  checkOptionNames(retry, ['attempts', 'backoff'], `${owner}'s retry`)
  checkOptionNames(tls ?? {}, ['ca', 'cert', 'key'], `${owner}'s tls`)
  if (tls && url.protocol !== 'https:')
    throw new MillraceError('INVALID_OPTION', `${owner}'s tls requires an https:// URL`)

  const headers = resolveHeaders(options.headers ?? {}, owner)
  const [username, password] = [unescape(url.username), unescape(url.password)]
  if (username || password)
    headers.authorization ??= `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`
  url.username = url.password = ''
  const { attempts = Infinity, backoff = DEFAULT_BACKOFF } = retry
  return {
    url,
    headers,
    timeoutMs: toTimerMillis(options.timeout ?? DEFAULT_TIMEOUT, `${owner}'s timeout`),
    maxAttempts: attempts === Infinity ? attempts : checkPositiveInteger(attempts, `${owner}'s retry.attempts`),
    backoffMs: backoff === 0 ? 0 : toTimerMillis(backoff, `${owner}'s retry.backoff`),
    tls,
    secrets: listSecrets(url, headers, [username, password]),
  }
}

function resolveHeaders(headers: Readonly<Record<string, string>>, owner: string): Record<string, string> {
  const entries = Object.entries(headers).map(([name, value]) => {
    try {
      validateHeaderName(name)
    } catch {
      // A whole header line may have been given as the name.
      throw new MillraceError('INVALID_OPTION', `${owner}'s headers have a name that is not an HTTP token`)
    }
    const subject = `${owner}'s header ${inspect(name)}`
    if (COMPUTED_HEADERS.includes(name.toLowerCase()))
      throw new MillraceError('INVALID_OPTION', `${subject} is set by the sink`)
    try {
      validateHeaderValue(name, value.trim())
    } catch {
      throw new MillraceError('INVALID_OPTION', `${subject} must be a string with no line break or control character`)
    }
    return [name.toLowerCase(), value.trim()]
  })
  return Object.fromEntries(entries)
}

function listSecrets(url: URL, headers: Readonly<Record<string, string>>, credentials: string[]): string[] {
  const headerParts = Object.entries(headers).flatMap(([name, value]) =>
    name === 'content-type' ? [] : value.split(' '),
  )
  const urlParts = `${url.pathname}${url.search}`.split(/[/?&=]/).flatMap((part) => [part, unescape(part)])
  return [...credentials, ...headerParts, ...urlParts]
    .filter((text) => text.length >= MIN_SECRET_LENGTH)
    .sort((a, b) => b.length - a.length)
}
