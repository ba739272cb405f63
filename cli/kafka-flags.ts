import { readFileSync } from 'node:fs'
import type { Option } from 'commander'
import type { SASLOptions } from 'kafkajs'
import type { KafkaSettings } from '../connectors/kafka/index.ts'
import { getErrorMessage, MillraceError } from '../core/util/errors.ts'
import { checkOneOf } from '../core/util/options.ts'
import { createFlag, createJsonFlag } from './flags.ts'
import { createParamFlag } from './param-flag.ts'

const MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512', 'oauthbearer'] as const

interface TlsFlags {
  tls?: boolean
  tlsCa?: string
  tlsCert?: string
  tlsKey?: string
  tlsPassphrase?: string
}

interface SaslFlags {
  saslMechanism?: string
  saslUsername?: string
  saslPassword?: string
  saslToken?: string
  saslTokenFile?: string
}

export interface KafkaFlags extends TlsFlags, SaslFlags {
  brokers?: string
  clientId?: string
  rack?: string
}

export function createKafkaFlags(): Option[] {
  return [
    createFlag('-b, --brokers <host:port,…>', 'brokers to connect to'),
    createFlag('--client-id <id>', "name in the brokers' logs and quotas; default millrace"),
    createFlag('--rack <id>', "this client's rack or zone, to fetch from the nearest replica"),
    createFlag('--tls', 'connect with TLS; the other --tls flags imply it'),
    createFlag('--tls-ca <file>', 'certificate authority to trust, as a PEM file or its text'),
    createFlag('--tls-cert <file>', 'client certificate, for mutual TLS'),
    createFlag('--tls-key <file>', "that certificate's private key"),
    createFlag('--tls-passphrase <text>', "that key's passphrase"),
    createFlag('--sasl-mechanism <name>', MECHANISMS.join(', ')),
    createFlag('--sasl-username <name>', 'user for plain or scram'),
    createFlag('--sasl-password <text>', "that user's password; best given in the environment"),
    createFlag('--sasl-token <token>', 'token for oauthbearer'),
    createFlag('--sasl-token-file <file>', 'holds that token, and is read at every login'),
  ]
}

/** The flags of the commands that read or write one topic. */
export function createTopicFlags(...commandFlags: Option[]): Record<string, Option[]> {
  return {
    Options: [
      ...commandFlags,
      createFlag('--topic <topic>', 'the same as [topic]'),
      createParamFlag(),
      createJsonFlag(),
    ],
    Kafka: createKafkaFlags(),
  }
}

/** Replaces the security flags with the `kafka` option. Unset flags fall back to the job's own settings. */
export function withKafkaOption<Flags extends KafkaFlags>(flags: Flags): Flags & { kafka: KafkaSettings } {
  const settings = {
    clientId: flags.clientId,
    rack: flags.rack,
    ssl: parseTlsFlags(flags),
    sasl: parseSaslFlags(flags),
  }
  const kafka = Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined))
  const otherFlags = Object.fromEntries(
    Object.entries(flags).filter(([name]) => !/^(tls|sasl|clientId|rack$)/.test(name)),
  )
  return { ...(otherFlags as Flags), kafka }
}

function parseTlsFlags({ tls, tlsCa, tlsCert, tlsKey, tlsPassphrase }: TlsFlags): KafkaSettings['ssl'] {
  if (tls === false || (tlsCa ?? tlsCert ?? tlsKey) === undefined) return tls
  if ((tlsCert === undefined) !== (tlsKey === undefined))
    throw createOptionError('Mutual TLS needs --tls-cert and --tls-key')
  return {
    ca: readPem(tlsCa, 'tlsCa'),
    cert: readPem(tlsCert, 'tlsCert'),
    key: readPem(tlsKey, 'tlsKey'),
    passphrase: tlsPassphrase,
  }
}

function readPem(pathOrText: string | undefined, name: string): string | undefined {
  if (pathOrText === undefined || pathOrText.includes('-----BEGIN')) return pathOrText
  const text = readText(pathOrText, name)
  if (text.includes('-----BEGIN')) return text
  throw createOptionError(`${name} must be in PEM format, which ${pathOrText} is not`)
}

function readText(path: string, name: string): string {
  try {
    return readFileSync(path, 'utf8')
  } catch (error) {
    // A long value may be the secret itself, in another encoding.
    const reason = path.length > 200 ? 'it is too long for a path' : getErrorMessage(error)
    throw createOptionError(`${name} must be a file that can be read (${reason})`)
  }
}

function parseSaslFlags(flags: SaslFlags): KafkaSettings['sasl'] {
  const { saslUsername: username, saslPassword: password, saslToken: token, saslTokenFile: tokenFile } = flags
  if ((flags.saslMechanism ?? username ?? password ?? token ?? tokenFile) === undefined) return undefined
  const mechanismName = flags.saslMechanism?.trim().toLowerCase() ?? ((token ?? tokenFile) && 'oauthbearer')
  if (mechanismName === undefined) throw createOptionError(`SASL needs --sasl-mechanism: ${MECHANISMS.join(', ')}`)
  const mechanism = checkOneOf(mechanismName, MECHANISMS, 'saslMechanism')
  if (mechanism !== 'oauthbearer') {
    if (username !== undefined && password !== undefined) return { mechanism, username, password } as SASLOptions
    throw createOptionError(`SASL ${mechanism} needs --sasl-username and --sasl-password`)
  }
  if (token !== undefined) return { mechanism, token }
  if (tokenFile === undefined) throw createOptionError('SASL oauthbearer needs --sasl-token or --sasl-token-file')
  readText(tokenFile, 'saslTokenFile')
  return { mechanism, tokenFile }
}

function createOptionError(message: string): MillraceError {
  return new MillraceError('INVALID_OPTION', message)
}
