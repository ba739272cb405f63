import { chown, readdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import pg from 'pg'
import { createCertificates, type Certificates } from './certificates.ts'
import { runCommand } from './command.ts'
import { findProgram } from './install/programs.ts'
import { findFreePort, LOOPBACK } from './ports.ts'
import { ServerProcess } from './server-process.ts'

/** As in `docker-compose.yml`. */
const PASSWORD = 'millrace'
/** PostgreSQL refuses to run as root, which runs it as `nobody` instead. */
const SYSTEM_USER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined

export interface PostgresOptions {
  /** Server settings, such as `{ max_prepared_transactions: 10 }`. */
  settings?: Record<string, string | number>
  /** Also serves TLS, with `certificates`. */
  tls?: boolean
}

export function getPostgresUrl(port: number): string {
  return `postgres://postgres:${PASSWORD}@${LOOPBACK}:${port}/postgres`
}

/** Runs SQL on a connection of its own, and returns the rows of its last statement. */
export async function queryPostgres<Row extends object = Record<string, unknown>>(
  url: string,
  text: string,
  parameters?: unknown[],
): Promise<Row[]> {
  // The query fails too.
  const client = new pg.Client({ connectionString: url }).on('error', () => {})
  await client.connect()
  try {
    return [await client.query(text, parameters)].flat().at(-1)!.rows as Row[]
  } finally {
    await client.end()
  }
}

/** A PostgreSQL server. `kill` and `restart` keep its data, and make it recover from its log as after a crash. */
export class PostgresServer extends ServerProcess {
  certificates: Certificates | undefined

  constructor(readonly port: number) {
    super('postgres', SYSTEM_USER)
  }

  get url(): string {
    return getPostgresUrl(this.port)
  }

  /** SIGKILL would leave the server's child processes and shared memory behind. */
  override kill(signal: NodeJS.Signals = 'SIGQUIT'): Promise<void> {
    return super.kill(signal)
  }
}

export async function startPostgres({ settings = {}, tls = false }: PostgresOptions = {}): Promise<PostgresServer> {
  const program = await findProgram('postgres')
  const server = new PostgresServer(await findFreePort())
  const { directory, port } = server
  await writeFile(join(directory, 'password'), PASSWORD)
  if (tls) server.certificates = await createCertificates(directory)
  if (SYSTEM_USER) {
    for (const name of ['.', ...(await readdir(directory))])
      await chown(join(directory, name), SYSTEM_USER.uid, SYSTEM_USER.gid)
  }
  const initFlags = '-D data -U postgres --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C --no-sync'
  await runCommand(join(dirname(program), 'initdb'), initFlags.split(' '), { cwd: directory, ...SYSTEM_USER })

  const files = server.certificates?.files
  const allSettings = {
    listen_addresses: LOOPBACK,
    port,
    unix_socket_directories: '',
    timezone: 'UTC',
    ...(files && { ssl: 'on', ssl_cert_file: files.cert, ssl_key_file: files.key, ssl_ca_file: files.ca }),
    ...settings,
  }
  const flags = Object.entries(allSettings).flatMap(([name, value]) => ['-c', `${name}=${value}`])
  await server.start([program, '-D', 'data', ...flags], () => queryPostgres(server.url, 'SELECT 1'))
  return server
}
