import { spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { request, type IncomingMessage } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { program } from 'commander'
import { getErrorMessage } from '../../core/util/errors.ts'
import { waitFor } from '../support/wait-for.ts'
import { CACHE_DIRECTORY } from './install/cache.ts'

const BACKGROUND_SCRIPT = fileURLToPath(new URL('background.ts', import.meta.url))
// Each checkout has services of its own.
const socketPath = join(
  CACHE_DIRECTORY,
  `${createHash('sha256').update(BACKGROUND_SCRIPT).digest('hex').slice(0, 12)}.sock`,
)

/** Returns undefined if no background process is listening. */
async function sendRequest(method: 'GET' | 'DELETE'): Promise<IncomingMessage | undefined> {
  const [response] = await once(request({ socketPath, method, agent: false }).end(), 'response').catch(() => [])
  return response
}

async function readBody(response: IncomingMessage): Promise<string> {
  const body = await text(response)
  if (response.statusCode !== 200) throw new Error(body)
  return body
}

function startInBackground(flags: string[]): Promise<IncomingMessage> {
  process.stderr.write(
    `Starting Kafka, Redis and a schema registry. The first run downloads them to ${CACHE_DIRECTORY}\n`,
  )
  mkdirSync(CACHE_DIRECTORY, { recursive: true })
  const args = ['--import', import.meta.resolve('tsx'), BACKGROUND_SCRIPT, socketPath, ...flags]
  spawn(process.execPath, args, { detached: true, stdio: 'ignore' }).unref()
  return waitFor(() => sendRequest('GET'), { what: 'the services to start' })
}

program.name('npm run -s services --').description('Kafka, Redis and a schema registry for tests and development')
program
  .command('up')
  .description('start them in the background, unless they run, and print their addresses')
  .option('--full-speed', 'tune the broker for benchmarks, not for a quick start')
  .action(async ({ fullSpeed }: { fullSpeed?: boolean }) => {
    const response = (await sendRequest('GET')) ?? (await startInBackground(fullSpeed ? ['--full-speed'] : []))
    process.stdout.write(await readBody(response))
  })
program
  .command('down')
  .description('stop them and delete their data')
  .action(async () => {
    const response = await sendRequest('DELETE')
    if (response) await readBody(response)
  })

await program.parseAsync().catch((error: unknown) => program.error(getErrorMessage(error)))
