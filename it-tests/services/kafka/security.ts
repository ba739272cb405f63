import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { createCertificates, type Certificates } from '../certificates.ts'
import { findFreePort, LOOPBACK } from '../ports.ts'
import type { Listener, Properties } from './config.ts'

const USERS = {
  admin: { username: 'admin', password: 'admin-secret' },
  limited: { username: 'limited', password: 'limited-secret' },
}

const SASL_MECHANISMS = {
  PLAIN: `plain.PlainLoginModule required ${Object.values(USERS)
    .map(({ username, password }) => `user_${username}="${password}"`)
    .join(' ')}`,
  'SCRAM-SHA-256': 'scram.ScramLoginModule required',
  'SCRAM-SHA-512': 'scram.ScramLoginModule required',
  OAUTHBEARER: 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin"',
}

const PROTOCOLS = { ssl: 'SSL', mutualTls: 'SSL', sasl: 'SASL_PLAINTEXT', saslSsl: 'SASL_SSL' }

/** How to reach a secured broker. Its plain listener stays open to all, for setting up and checking. */
export interface KafkaSecurity extends Certificates {
  /** `host:port` of each listener. Both SASL listeners take PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. */
  brokers: Record<keyof typeof PROTOCOLS, string>
  /** `limited` may do only what ACLs for `User:limited` allow. Everyone else may do everything. */
  users: typeof USERS
  /** An unsigned token that the broker accepts for OAUTHBEARER. */
  oauthToken(username: string): string
}

export interface SecuritySetup {
  access: KafkaSecurity
  listeners: Listener[]
  properties: Properties
  formatArgs: string[]
}

export async function setUpSecurity(directory: string): Promise<SecuritySetup> {
  const certificates = await createCertificates(directory)
  const keystore = join(directory, 'keystore.pem')
  await writeFile(keystore, certificates.pem.key + certificates.pem.cert)
  const listeners = await Promise.all(
    Object.entries(PROTOCOLS).map(async ([name, protocol]) => ({ name, protocol, port: await findFreePort() })),
  )
  const brokers = Object.fromEntries(listeners.map(({ name, port }) => [name, `${LOOPBACK}:${port}`]))
  return {
    access: { ...certificates, brokers: brokers as KafkaSecurity['brokers'], users: USERS, oauthToken },
    listeners,
    properties: getSecurityProperties(keystore, certificates.files.ca),
    formatArgs: Object.values(USERS).flatMap(({ username, password }) =>
      [256, 512].flatMap((bits) => ['--add-scram', `SCRAM-SHA-${bits}=[name=${username},password=${password}]`]),
    ),
  }
}

function getSecurityProperties(keystore: string, truststore: string): Properties {
  const logins = ['sasl', 'saslssl'].flatMap((listener) =>
    Object.entries(SASL_MECHANISMS).map(([mechanism, login]) => [
      `listener.name.${listener}.${mechanism.toLowerCase()}.sasl.jaas.config`,
      `org.apache.kafka.common.security.${login};`,
    ]),
  )
  return {
    ...Object.fromEntries(logins),
    'sasl.enabled.mechanisms': Object.keys(SASL_MECHANISMS).join(),
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': keystore,
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': truststore,
    'listener.name.mutualtls.ssl.client.auth': 'required',
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users': 'User:ANONYMOUS;User:admin;User:CN=localhost',
  }
}

function oauthToken(username: string): string {
  const now = Math.floor(Date.now() / 1000)
  const parts = [{ alg: 'none' }, { sub: username, iat: now - 1, exp: now + 3600 }]
  return parts.map((part) => `${Buffer.from(JSON.stringify(part)).toString('base64url')}.`).join('')
}
