// The background process of `services up`. It runs the services, and serves HTTP on the socket in its first argument.
import { rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { getErrorMessage } from '../../core/util/errors.ts'
import { startServices } from './launcher.ts'

const [socketPath, ...flags] = process.argv.slice(2) as [string, ...string[]]
const starting = startServices({ reuse: {}, fullSpeed: flags.includes('--full-speed') })

async function handleRequest(method: string | undefined): Promise<string> {
  const services = await starting
  if (method === 'DELETE') await services.stop()
  return Object.entries(services.env)
    .map(([variable, address]) => `${variable}=${address}\n`)
    .join('')
}

const server = createServer((request, response) => {
  const finish = (status: number, text: string): void => {
    if (status !== 200 || request.method === 'DELETE') server.close()
    response.writeHead(status, { connection: 'close' }).end(text)
  }
  handleRequest(request.method).then(
    (text) => finish(200, text),
    (error) => finish(500, getErrorMessage(error)),
  )
})

// A failure is reported to the first request.
starting.catch(() => {})
rmSync(socketPath, { force: true })
server.listen(socketPath)
