import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { findProgram } from './install/programs.ts'
import { findFreePort, LOOPBACK } from './ports.ts'
import { ServerProcess } from './server-process.ts'

/** How long the tests' Alertmanager keeps an alert that has no end time. */
export const RESOLVE_TIMEOUT = '1s'

export function getAlertmanagerUrl(port: number): string {
  return `http://${LOOPBACK}:${port}`
}

/** An Alertmanager that notifies nobody. It keeps alerts in memory, so `restart` empties it. */
export class AlertmanagerServer extends ServerProcess {
  constructor(readonly url: string) {
    super('alertmanager')
  }
}

export async function startAlertmanager(): Promise<AlertmanagerServer> {
  const [program, port] = [await findProgram('prometheus-alertmanager'), await findFreePort()]
  const server = new AlertmanagerServer(getAlertmanagerUrl(port))
  const config = {
    global: { resolve_timeout: RESOLVE_TIMEOUT },
    route: { receiver: 'none' },
    receivers: [{ name: 'none' }],
  }
  await writeFile(join(server.directory, 'config.yml'), JSON.stringify(config))
  const flags = [
    `--config.file=${server.directory}/config.yml`,
    `--storage.path=${server.directory}`,
    '--cluster.listen-address=',
  ]
  await server.start(
    [program, ...flags, `--web.listen-address=${LOOPBACK}:${port}`],
    async () => (await fetch(`${server.url}/-/ready`)).ok,
  )
  return server
}
