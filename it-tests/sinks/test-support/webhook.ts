import { once } from 'node:events'
import { createServer, type IncomingHttpHeaders, type Server, type ServerResponse } from 'node:http'
import { text } from 'node:stream/consumers'
import { afterEach } from '@jest/globals'
import { findFreePort, LOOPBACK } from '../../services/ports.ts'

export interface ReceivedRequest {
  body: string
  headers: IncomingHttpHeaders
  time: number
  status?: number
}

/** Returns the status, or nothing if it has dealt with `response` itself. */
type Handler = (request: ReceivedRequest, response: ServerResponse) => number | void | Promise<number | void>

const servers: Server[] = []
afterEach(() => {
  for (const server of servers.splice(0)) server.close().closeAllConnections()
})

/** Starts an HTTP server that records its requests. */
export async function startWebhook(handle: Handler = () => 200) {
  const port = await findFreePort()
  const webhook = {
    url: `http://${LOOPBACK}:${port}`,
    handle,
    requests: [] as ReceivedRequest[],
    /** The JSON records of the requests that were answered with 200. */
    listAccepted: () => webhook.requests.filter(({ status }) => status === 200).flatMap(({ body }) => JSON.parse(body)),
  }
  const server = createServer((incoming, response) => {
    const respond = async (body: string) => {
      const request: ReceivedRequest = { body, headers: incoming.headers, time: performance.now() }
      webhook.requests.push(request)
      request.status = (await webhook.handle(request, response)) ?? undefined
      if (request.status) response.writeHead(request.status).end()
    }
    text(incoming).then(respond, () => {})
  })
  servers.push(server)
  await once(server.listen(port, LOOPBACK), 'listening')
  return webhook
}
