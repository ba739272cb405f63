import { randomBytes } from 'node:crypto'

function getServiceAddress(variable: string): string {
  const address = process.env[variable]
  if (!address) throw new Error(`${variable} is not set. Run this through npm test, which starts the services`)
  return address
}

/** `host:port,…` of the broker that all tests share. */
export const getKafkaBrokers = (): string => getServiceAddress('KAFKA_BROKERS')
export const getRedisUrl = (): string => getServiceAddress('REDIS_URL')
export const getSchemaRegistryUrl = (): string => getServiceAddress('SCHEMA_REGISTRY_URL')

/** A name for a topic, job or group that no other test uses. */
export function createUniqueName(prefix = 'test'): string {
  return `${prefix}-${randomBytes(5).toString('hex')}`
}
