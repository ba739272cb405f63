import { readFile } from 'node:fs/promises'
import { inspect } from 'node:util'
import type { KafkaConfig, Mechanism, SASLOptions } from 'kafkajs'
import { toTimerMillis, type Duration } from '../../../core/util/duration.ts'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { checkOptionNames, checkOneOf } from '../../../core/util/options.ts'
import type { ConnectorSettings } from '../../../core/spi/settings.ts'

/** Serializable OAUTHBEARER settings. `tokenFile` is read at every authentication, so the token can be rotated. */
export type OAuthToken = { mechanism: 'oauthbearer' } & ({ token: string } | { tokenFile: string })

/** The connection settings for Kafka. Apart from `brokers`, these are kafkajs's connection options. */
export interface KafkaSettings extends Pick<KafkaConfig, 'ssl' | 'clientId' | 'socketFactory'> {
  /** `HOST:PORT` of one or more brokers of the cluster. */
  brokers?: string[]
  /** The SASL mechanism and its credentials. Default: no authentication. */
  sasl?: SASLOptions | Mechanism | OAuthToken
  /** The client's rack or zone, as in the brokers' `broker.rack`. Sources then fetch from the nearest replica. */
  rack?: string
  /** The timeout for opening a connection. Default: 5 s. */
  connectionTimeout?: Duration
  /** The timeout for SASL authentication. Default: 10 s. */
  authenticationTimeout?: Duration
  /** How long before a SASL session expires it is renewed. Default: 10 s. */
  reauthenticationThreshold?: Duration
  /** The timeout for a response, after which the request is retried on a new connection. Default: 30 s. */
  requestTimeout?: Duration
}

export interface Address {
  readonly host: string
  readonly port: number
}

const DEFAULT_TIMEOUTS_MS = {
  connectionTimeout: 5000,
  authenticationTimeout: 10_000,
  reauthenticationThreshold: 10_000,
  requestTimeout: 30_000,
}
const OPTION_NAMES = [
  'brokers',
  'ssl',
  'sasl',
  'clientId',
  'rack',
  'socketFactory',
  ...Object.keys(DEFAULT_TIMEOUTS_MS),
]
const MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512', 'oauthbearer', 'aws']
const CREDENTIALS = ['username', 'password', 'token', 'tokenFile']
const MAX_RACK_LENGTH = 255
const HOST_AND_PORT = /^(?:\[([\da-f:.]+)\]|([^\s:/@,]+)):(\d{1,5})$/i

export type ClientSettings = Pick<KafkaConfig, 'ssl' | 'sasl' | 'socketFactory'> &
  typeof DEFAULT_TIMEOUTS_MS & { brokers: Address[]; clientId: string; rack: string }

/** `optionName` is where the user wrote the settings, for error messages. */
export function resolveClientSettings(settings: ConnectorSettings, optionName = 'kafka'): ClientSettings {
  const options: KafkaSettings = settings.kafka ?? {}
  checkOptionNames(options, OPTION_NAMES, optionName === 'kafka' ? 'The kafka setting' : optionName)
  const timeouts = { ...DEFAULT_TIMEOUTS_MS }
  for (const name of Object.keys(timeouts) as (keyof typeof timeouts)[]) {
    timeouts[name] = toTimerMillis(options[name] ?? timeouts[name], `${optionName}.${name}`)
  }
  return {
    ...timeouts,
    brokers: parseBrokers(options.brokers, optionName === 'kafka' ? '--brokers' : `${optionName}.brokers`),
    rack: parseRack(options.rack ?? '', `${optionName}.rack`),
    clientId: options.clientId ?? 'millrace',
    ssl: options.ssl,
    sasl: options.sasl && toKafkajsSasl(options.sasl),
    socketFactory: options.socketFactory,
  }
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}

function parseRack(rack: unknown, optionName: string): string {
  if (typeof rack === 'string' && rack.length <= MAX_RACK_LENGTH) return rack.trim()
  const expected = `a string of up to ${MAX_RACK_LENGTH} characters`
  throw new MillraceError(
    'INVALID_OPTION',
    `${optionName} must be ${expected}, not ${inspect(rack, { maxStringLength: 40 })}`,
  )
}

export function parseBrokers(brokers: unknown, optionName = '--brokers'): Address[] {
  if (Array.isArray(brokers) && brokers.length > 0) return brokers.map((broker) => parseAddress(broker, optionName))
  throw new MillraceError(
    'INVALID_OPTION',
    'This needs Kafka, but no list of brokers was given. Pass --brokers HOST:PORT or set MILLRACE_BROKERS',
  )
}

function parseAddress(broker: unknown, optionName: string): Address {
  const [, ipv6, name, digits] = HOST_AND_PORT.exec(String(broker).trim()) ?? []
  const host = ipv6 ?? name
  const port = Number(digits)
  if (host !== undefined && port >= 1 && port <= 65_535) return { host, port }
  const withoutCredentials = String(broker).replace(/^.*@/s, '…@')
  throw new MillraceError('INVALID_OPTION', `${optionName} takes HOST:PORT, not ${inspect(withoutCredentials)}`)
}

/** Always a copy, since kafkajs writes to it. */
function toKafkajsSasl(sasl: NonNullable<KafkaSettings['sasl']>): KafkaConfig['sasl'] {
  // The value is not shown, as it may be a password.
  if (typeof sasl !== 'object') throw createSaslError('must be an object, such as { mechanism, username, password }')
  if (!('authenticationProvider' in sasl)) {
    checkOneOf(String(sasl.mechanism).toLowerCase(), MECHANISMS, 'kafka.sasl.mechanism')
    const invalidEntry = Object.entries(sasl).find(
      ([name, value]) => CREDENTIALS.includes(name) && typeof value !== 'string',
    )
    if (invalidEntry) throw createSaslError(`has a ${invalidEntry[0]} that is ${typeof invalidEntry[1]}, not a string`)
  }
  if ('oauthBearerProvider' in sasl)
    return { ...sasl, oauthBearerProvider: withRetriableErrors(sasl.oauthBearerProvider) }
  if (!('token' in sasl || 'tokenFile' in sasl)) return { ...sasl }
  return {
    mechanism: 'oauthbearer',
    oauthBearerProvider: async () => ({
      value: ('token' in sasl ? sasl.token : await readFile(sasl.tokenFile, 'utf8')).trim(),
    }),
  }
}

/** Makes a failure of `provider` retriable, since a token service can have an outage, as a broker can. */
function withRetriableErrors<Token>(provider: () => Promise<Token>): () => Promise<Token> {
  if (typeof provider !== 'function') throw createSaslError('has an oauthBearerProvider that is not a function')
  return async () => {
    try {
      return await provider()
    } catch (cause) {
      throw new MillraceError('UNREACHABLE', `the oauthBearerProvider returned no token: ${getErrorMessage(cause)}`, {
        cause,
      })
    }
  }
}

function createSaslError(problem: string): MillraceError {
  return new MillraceError('INVALID_OPTION', `kafka.sasl ${problem}`)
}
