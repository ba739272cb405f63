import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { connect } from 'node:net'
import { join } from 'node:path'
import { findFreePort, LOOPBACK } from '../ports.ts'
import { ServerProcess, type Stoppable } from '../server-process.ts'
import { formatProperties } from './config.ts'

/** Starts a standalone ZooKeeper. `java` is a command with the class path of a Kafka release before 4. */
export async function startZooKeeper(java: [string, ...string[]]): Promise<Stoppable & { address: string }> {
  const server = new ServerProcess('zookeeper')
  const port = await findFreePort()
  const properties = { dataDir: 'data', clientPort: port, clientPortAddress: LOOPBACK, 'admin.enableServer': false }
  await writeFile(join(server.directory, 'zoo.cfg'), formatProperties(properties))
  await server.start([...java, 'org.apache.zookeeper.server.ZooKeeperServerMain', './zoo.cfg'], async () => {
    const socket = connect(port, LOOPBACK)
    return once(socket, 'connect').then(() => socket.destroy())
  })
  return { address: `${LOOPBACK}:${port}`, stop: () => server.stop() }
}
