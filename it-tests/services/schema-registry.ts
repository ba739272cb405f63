import { getApicurioJar } from './install/jars.ts'
import { findProgram } from './install/programs.ts'
import { FAST_START_JVM_FLAGS } from './jvm.ts'
import { findFreePort, LOOPBACK } from './ports.ts'
import { ServerProcess, type Stoppable } from './server-process.ts'

export interface SchemaRegistry extends Stoppable {
  /** The base of its Confluent-compatible API. */
  url: string
}

export function getSchemaRegistryUrl(port: number): string {
  return `http://${LOOPBACK}:${port}/apis/ccompat/v6`
}

/** Starts Apicurio Registry, which keeps its schemas in memory. */
export async function startSchemaRegistry(): Promise<SchemaRegistry> {
  const [java, jar, port] = [await findProgram('java'), await getApicurioJar(), await findFreePort()]
  const url = getSchemaRegistryUrl(port)
  const settings = [`-Dquarkus.http.host=${LOOPBACK}`, `-Dquarkus.http.port=${port}`]
  const server = new ServerProcess('schema-registry')
  await server.start(
    [java, ...FAST_START_JVM_FLAGS, ...settings, '-jar', jar],
    async () => (await fetch(`${url}/subjects`)).ok,
  )
  return { url, stop: () => server.stop() }
}
