import { Agent } from 'node:https'
import { unescape } from 'node:querystring'
import type { ClientConfig } from '@confluentinc/schemaregistry/dist/rest-service.js'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionNames } from '../../core/util/options.ts'
import type { RegistryAuth, RegistryOptions } from './options.ts'

const REQUEST_TIMEOUT_MS = 10_000
const OAUTH_OPTIONS = ['clientId', 'clientSecret', 'issuerEndpointUrl', 'scope', 'logicalCluster']

/** Returns undefined if no URL is configured. `baseURLs` contains no credentials, so it is safe to log. */
export function createClientConfig(options: RegistryOptions): ClientConfig | undefined {
  checkOptionNames(options, ['url', 'auth', 'tls'], 'registry')
  const { url = process.env.SCHEMA_REGISTRY_URL, auth, tls } = options
  if (auth) checkAuth(auth)
  if (!url) return undefined
  const urls = String(url)
    .split(',')
    .map((text) => parseUrl(text, "The schema registry's URL"))
  const credentials = auth ?? getUrlCredentials(urls[0]!)
  const isOAuth = credentials && 'clientId' in credentials
  return {
    baseURLs: urls.map(({ origin, pathname }) => origin + pathname.replace(/\/$/, '')),
    maxRetries: 0,
    bearerAuthCredentials: isOAuth ? { credentialsSource: 'OAUTHBEARER', ...credentials } : undefined,
    createAxiosDefaults: {
      timeout: REQUEST_TIMEOUT_MS,
      httpsAgent: tls && new Agent(tls),
      headers: credentials && !isOAuth ? { Authorization: createAuthorizationHeader(credentials) } : {},
    },
  }
}

function parseUrl(text: string, name: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url
  // The message omits `text`, which may contain a password.
  throw new MillraceError('INVALID_OPTION', `${name} must be like http://localhost:8081`)
}

function checkAuth(auth: RegistryAuth): void {
  const input: Record<string, unknown> = typeof auth === 'object' ? auth : {}
  const required = 'token' in input ? ['token'] : 'clientId' in input ? OAUTH_OPTIONS : ['username', 'password']
  checkOptionNames(
    input,
    required === OAUTH_OPTIONS ? [...required, 'identityPoolId'] : required,
    "The registry's auth",
  )
  const missing = required.filter((name) => typeof input[name] !== 'string')
  if (missing.length > 0)
    throw new MillraceError('INVALID_OPTION', `The registry's auth is missing ${missing.join(', ')}`)
  if ('issuerEndpointUrl' in auth) parseUrl(auth.issuerEndpointUrl, "The registry's issuerEndpointUrl")
}

function getUrlCredentials({ username, password }: URL): RegistryAuth | undefined {
  return username === '' ? undefined : { username: unescape(username), password: unescape(password) }
}

function createAuthorizationHeader(auth: { token: string } | { username: string; password: string }): string {
  if ('token' in auth) return `Bearer ${auth.token}`
  return `Basic ${Buffer.from(`${auth.username}:${auth.password}`).toString('base64')}`
}
