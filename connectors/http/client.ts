import { once } from 'node:events'
import http, { type IncomingMessage } from 'node:http'
import https from 'node:https'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import type { Endpoint } from './endpoint.ts'

/** A connection whose response is longer is closed instead of reused. */
const MAX_RESPONSE_BYTES = 64 * 1024
const MAX_EXCERPT_LENGTH = 300

export interface Response {
  readonly status: number
  readonly headers: IncomingMessage['headers']
  /** The status and the start of the body, without secrets. */
  describe(): string
}

/** Sends POST requests to one endpoint, over connections that it keeps open. It follows no redirect. */
export class HttpClient {
  private readonly transport: typeof http | typeof https
  private readonly agent: http.Agent

  constructor(
    private readonly endpoint: Endpoint,
    signal: AbortSignal,
  ) {
    this.transport = endpoint.url.protocol === 'https:' ? https : http
    const proxyEnv = process.env.NODE_USE_ENV_PROXY === '1' ? process.env : undefined
    // The timeout closes idle connections before most servers do, so that a request rarely meets a closing one.
    this.agent = new this.transport.Agent({ ...endpoint.tls, keepAlive: true, timeout: 4000, proxyEnv })
    signal.addEventListener('abort', () => this.close(), { once: true })
  }

  /** Makes one attempt. Throws `UNREACHABLE` if no status is received in time. */
  async post(body: Uint8Array | string, headers: Readonly<Record<string, string>>): Promise<Response> {
    const { url, timeoutMs } = this.endpoint
    const allHeaders = { 'user-agent': 'millrace', ...headers, ...this.endpoint.headers }
    const request = this.transport.request(url, { method: 'POST', agent: this.agent, headers: allHeaders })
    const timer = setTimeout(() => request.destroy(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs)
    try {
      // An error after the response has started only shortens its body.
      request.on('error', () => {}).end(body)
      const [response] = (await once(request, 'response')) as [IncomingMessage]
      const chunks = await readBody(response)
      const { statusCode: status = 0 } = response
      return { status, headers: response.headers, describe: () => this.describe(status, chunks) }
    } catch (error) {
      // If a host name has several addresses and all fail, Node's error has a code but no message.
      const reason = getErrorMessage(error) || (error as NodeJS.ErrnoException).code
      throw new MillraceError('UNREACHABLE', `The request to ${url.origin} failed: ${reason}`)
    } finally {
      clearTimeout(timer)
    }
  }

  close(): void {
    this.agent.destroy()
  }

  private describe(status: number, chunks: Buffer[]): string {
    let text = Buffer.concat(chunks).toString()
    for (const secret of this.endpoint.secrets) text = text.replaceAll(secret, '***')
    const excerpt = text
      .replaceAll(/[\s\p{Cc}]+/gu, ' ')
      .trim()
      .slice(0, MAX_EXCERPT_LENGTH)
      .toWellFormed()
    return `HTTP ${status}${excerpt && `: ${excerpt}`}`
  }
}

async function readBody(response: IncomingMessage): Promise<Buffer[]> {
  const chunks: Buffer[] = []
  let byteCount = 0
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk)
      if ((byteCount += chunk.length) > MAX_RESPONSE_BYTES) break
    }
  } catch {
    // The status decides the outcome.
  }
  return chunks
}
