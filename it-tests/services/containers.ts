import { fileURLToPath } from 'node:url'
import { getAlertmanagerUrl, RESOLVE_TIMEOUT } from './alertmanager.ts'
import { runCommand } from './command.ts'
import { findFreePort, LOOPBACK } from './ports.ts'
import { getPostgresUrl } from './postgres.ts'
import { getSchemaRegistryUrl } from './schema-registry.ts'
import type { Stoppable } from './server-process.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** The services of `docker-compose.yml`, by the variable that holds each one's address. */
const CONTAINERS = {
  KAFKA_BROKERS: { service: 'kafka', portVariable: 'KAFKA_PORT', address: (port: number) => `${LOOPBACK}:${port}` },
  REDIS_URL: { service: 'redis', portVariable: 'REDIS_PORT', address: (port: number) => `redis://${LOOPBACK}:${port}` },
  SCHEMA_REGISTRY_URL: {
    service: 'schema-registry',
    portVariable: 'SCHEMA_REGISTRY_PORT',
    address: getSchemaRegistryUrl,
  },
  POSTGRES_URL: { service: 'postgres', portVariable: 'POSTGRES_PORT', address: getPostgresUrl },
  ALERTMANAGER_URL: { service: 'alertmanager', portVariable: 'ALERTMANAGER_PORT', address: getAlertmanagerUrl },
}

export type ServiceVariable = keyof typeof CONTAINERS

export interface Service extends Stoppable {
  address: string
}

export async function isDockerAvailable(): Promise<boolean> {
  try {
    await runCommand('docker', ['ps'], { timeout: 10_000 })
    await runCommand('docker', ['compose', 'version'])
    return true
  } catch {
    return false
  }
}

/** Starts one service of `docker-compose.yml` through testcontainers, on a free port. */
export async function startContainer(variable: ServiceVariable): Promise<Service> {
  const { DockerComposeEnvironment, Wait } = await import('testcontainers')
  const { service, portVariable, address } = CONTAINERS[variable]
  const port = await findFreePort()
  const environment = await new DockerComposeEnvironment(ROOT, 'docker-compose.yml')
    .withEnvironment({ [portVariable]: String(port), ALERTMANAGER_RESOLVE_TIMEOUT: RESOLVE_TIMEOUT })
    .withProfiles(service)
    .withDefaultWaitStrategy(Wait.forHealthCheck())
    .withStartupTimeout(180_000)
    .up([service])
  return {
    address: address(port),
    async stop() {
      await environment.down()
    },
  }
}
