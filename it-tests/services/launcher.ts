import { getErrorMessage } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { startAlertmanager } from './alertmanager.ts'
import { isDockerAvailable, startContainer, type Service, type ServiceVariable } from './containers.ts'
import { startKafka } from './kafka/cluster.ts'
import { startPostgres } from './postgres.ts'
import { startRedis } from './redis/server.ts'
import { startSchemaRegistry } from './schema-registry.ts'
import { waitForAllStarted, stopAll, type Stoppable } from './server-process.ts'

/** The services that most test files use. A file that needs another starts it with `only`. */
const DEFAULT_SERVICES = ['KAFKA_BROKERS', 'REDIS_URL', 'SCHEMA_REGISTRY_URL'] as const
type DefaultVariable = (typeof DEFAULT_SERVICES)[number]

export interface ServicesOptions<Variable> {
  /** Which services to start, by the variable that holds the address. Default: Kafka, Redis and the registry. */
  only?: readonly Variable[]
  /** Addresses of services that already run. Default: the environment. */
  reuse?: Partial<Record<ServiceVariable, string>>
  /** For a broker that runs as a local process; see `startKafka`. */
  fullSpeed?: boolean
}

export interface Services<Variable extends ServiceVariable = DefaultVariable> extends Stoppable {
  env: Record<Variable, string>
}

const LOCAL_STARTERS: Record<ServiceVariable, (fullSpeed: boolean) => Promise<Service>> = {
  KAFKA_BROKERS: (fullSpeed) => startKafka({ fullSpeed }).then((kafka) => createService(kafka.brokers, kafka)),
  REDIS_URL: () => startRedis().then((redis) => createService(redis.url, redis)),
  SCHEMA_REGISTRY_URL: () => startSchemaRegistry().then((registry) => createService(registry.url, registry)),
  POSTGRES_URL: () => startPostgres().then((postgres) => createService(postgres.url, postgres)),
  ALERTMANAGER_URL: () => startAlertmanager().then((alertmanager) => createService(alertmanager.url, alertmanager)),
}

/** Starts services: in containers if Docker is available, else as local processes. */
export async function startServices<Variable extends ServiceVariable = DefaultVariable>({
  only = DEFAULT_SERVICES as readonly ServiceVariable[] as Variable[],
  reuse = process.env,
  fullSpeed = false,
}: ServicesOptions<Variable> = {}): Promise<Services<Variable>> {
  const missing = only.filter((variable) => !reuse[variable])
  const inContainers = missing.length > 0 && (await shouldUseContainers())
  const started = await waitForAllStarted(
    missing.map((variable) => (inContainers ? startContainer(variable) : startLocally(variable, fullSpeed))),
  )
  const addresses = only.map((variable) => [variable, reuse[variable] || started[missing.indexOf(variable)]!.address])
  return { env: Object.fromEntries(addresses), stop: () => stopAll(started) }
}

async function shouldUseContainers(): Promise<boolean> {
  const mode = checkOneOf(process.env.SERVICES_IN || 'auto', ['auto', 'containers', 'processes'], 'SERVICES_IN')
  return mode === 'auto' ? isDockerAvailable() : mode === 'containers'
}

async function startLocally(variable: ServiceVariable, fullSpeed: boolean): Promise<Service> {
  try {
    return await LOCAL_STARTERS[variable](fullSpeed)
  } catch (error) {
    throw new Error(`${getErrorMessage(error)}\nOr start Docker, or set ${variable} to a server that already runs.`)
  }
}

function createService(address: string, server: Stoppable): Service {
  return { address, stop: () => server.stop() }
}
