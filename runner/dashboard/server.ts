import { once } from 'node:events'
import { createServer, type IncomingMessage } from 'node:http'
import type { AddressInfo } from 'node:net'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { isKnownHost, type ListenAddress } from './address.ts'

export interface Reply {
  /** Default 200. */
  readonly status?: number
  /** Default plain text. */
  readonly type?: string
  readonly body: string | Buffer
}

/** Request handlers by path. */
export type Routes = ReadonlyMap<string, (query: URLSearchParams) => Reply | Promise<Reply>>

const HEADERS = {
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'Cross-Origin-Resource-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
  'Referrer-Policy': 'no-referrer',
  'Cache-Control': 'no-store',
  Allow: 'GET, HEAD',
}

/** Starts a read-only HTTP server. If `hosts` is given, it rejects requests for other host names. */
export async function startServer(
  { option, host, port }: ListenAddress,
  routes: Routes,
  hosts?: readonly string[],
): Promise<{ url: string; close(): void }> {
  const server = createServer((request, response) => {
    void handleRequest(request, routes, hosts && [host, ...hosts])
      .catch((error: unknown): Reply => ({ status: 500, body: getErrorMessage(error) }))
      .then(({ status = 200, type = 'text/plain; charset=utf-8', body }) => {
        response.writeHead(status, { ...HEADERS, 'Content-Type': type }).end(body)
      })
  })
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new MillraceError(
      'INVALID_OPTION',
      `${option} must be an address that is free here (${getErrorMessage(error)})`,
    )
  })
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  }
}

async function handleRequest(
  request: IncomingMessage,
  routes: Routes,
  hosts: readonly string[] | undefined,
): Promise<Reply> {
  if (hosts && !isKnownHost(request.headers.host, hosts)) {
    return { status: 403, body: 'The dashboard does not answer to this host name. Allow it with --ui-hosts\n' }
  }
  if (request.method !== 'GET' && request.method !== 'HEAD') return { status: 405, body: 'This server only reads\n' }
  const url = URL.parse(request.url!, 'http://localhost')
  const route = url && routes.get(url.pathname)
  return route ? route(url.searchParams) : { status: 404, body: 'Not found\n' }
}
