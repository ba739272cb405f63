import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { ByteReader } from '../../../core/util/bytes.ts'
import { hasCode, getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { ApiVersions } from './apis/cluster.ts'
import { FrameAssembler } from './frames.ts'
import { createKafkajsConnection, type KafkajsConnection } from './kafkajs.ts'
import { formatAddress, type Address, type ClientSettings } from './settings.ts'
import { openSocket, type SocketRequest } from './socket.ts'
import { getEncoding, int16, int32, RequestWriter, skipTaggedFields, type Api, type Encoding } from './wire.ts'

const CERTIFICATE_ERROR_PATTERN = /CERT|UNABLE_TO_|UNKNOWN_CA|ERR_OSSL|ALERT_HANDSHAKE_FAILURE/

/**
 * One socket to one broker. kafkajs connects, authenticates and queues requests, which are encoded and decoded here.
 * After any error it stays closed, so that a late response cannot be matched to another request.
 */
export class Connection {
  /** The error that closed the connection. */
  failure: MillraceError | undefined
  private readonly name: string
  private readonly kafkajsConnection: KafkajsConnection
  private readonly clientId: Buffer
  private readonly closed = Promise.withResolvers<never>()
  private readonly ready: Promise<void>
  /** The `performance.now()` until which the broker reads no request from this socket, because of a quota. */
  private throttledUntil = 0
  private readonly closeController = new AbortController()
  private versions: Record<number, { minVersion: number; maxVersion: number }> = {}

  constructor(
    address: Address,
    private readonly settings: ClientSettings,
  ) {
    this.name = formatAddress(address)
    setMaxListeners(0, this.closeController.signal)
    this.clientId = Buffer.from(settings.clientId)
    this.kafkajsConnection = createKafkajsConnection({
      ...settings,
      ...address,
      socketFactory: (request: SocketRequest) => this.createSocket(request),
    })
    this.installFrameReader()
    if (settings.sasl?.mechanism.toLowerCase() === 'oauthbearer') this.detectRejectedTokens()
    this.ready = this.open()
  }

  /** `maxWaitMs` is how long the broker may delay the response. It is added to the request timeout. */
  async send<Request, Response>(api: Api<Request, Response>, request: Request, maxWaitMs = 0): Promise<Response> {
    await this.ready
    while (performance.now() < this.throttledUntil) await this.awaitThrottleEnd()
    if (this.settings.sasl && !this.kafkajsConnection.isAuthenticated()) await this.authenticate()
    const version = this.negotiateVersion(api)
    return this.runWithTimeout(this.settings.requestTimeout + maxWaitMs, this.sendRequest(api, request, version))
  }

  close(cause: unknown = 'the connection was closed'): MillraceError {
    if (this.failure) return this.failure
    this.failure = cause instanceof MillraceError ? cause : this.toConnectionError(cause)
    this.closed.reject(this.failure)
    this.closeController.abort()
    this.kafkajsConnection.rejectRequests(this.failure)
    this.kafkajsConnection.socket?.destroy()
    void this.kafkajsConnection.disconnect()
    return this.failure
  }

  /** Returns the highest version of `api` that both sides support. */
  private negotiateVersion({ name, key, version, minVersion = version }: Api<unknown, unknown>): number {
    const supported = this.versions[key]
    const negotiated = Math.min(version, supported?.maxVersion ?? -1)
    if (supported && negotiated >= Math.max(minVersion, supported.minVersion)) return negotiated
    const offered = supported ? `versions ${supported.minVersion} to ${supported.maxVersion}` : 'no version'
    const required = minVersion === version ? `version ${version}` : `one of the versions ${minVersion} to ${version}`
    throw new MillraceError(
      'REQUEST_REFUSED',
      `The broker at ${this.name} supports ${offered} of ${name}, and Millrace needs ${required}. ` +
        'docs/kafka.md lists the supported servers, such as Kafka 3.1 or later',
    )
  }

  private async awaitThrottleEnd(): Promise<void> {
    const { signal } = this.closeController
    await sleep(Math.max(this.throttledUntil - performance.now(), 1), undefined, { signal }).catch(() => {
      throw this.close()
    })
  }

  private toConnectionError(cause: unknown): MillraceError {
    const { code, reason = getErrorMessage(cause) } = cause as { code?: string; reason?: string }
    if (!CERTIFICATE_ERROR_PATTERN.test(code ?? ''))
      return new MillraceError('UNREACHABLE', `${this.name}: ${reason || code}`)
    return new MillraceError(
      'ACCESS_DENIED',
      `TLS with the Kafka broker at ${this.name} failed: ${reason}. Check the CA, and the client's certificate and key`,
    )
  }

  private createSocket(request: SocketRequest): unknown {
    const { socketFactory } = this.settings
    try {
      const socket = socketFactory
        ? socketFactory(request as Parameters<typeof socketFactory>[0])
        : openSocket(request, (chunk) => this.kafkajsConnection.processData(chunk))
      // Registered before kafkajs's listeners, which drop the error's code.
      return socket.on('error', (error) => this.close(error)).on('end', () => this.close('it closed the connection'))
    } catch (error) {
      throw this.close(
        new MillraceError('INVALID_OPTION', `The kafka.ssl setting is unusable: ${getErrorMessage(error)}`),
      )
    }
  }

  private installFrameReader(): void {
    const frames = new FrameAssembler((frame) => {
      const response = { correlationId: frame.readInt32BE(), payload: frame.subarray(4), size: frame.length }
      this.kafkajsConnection.requestQueue.fulfillRequest(response)
    })
    this.kafkajsConnection.processData = (chunk) => {
      try {
        frames.push(chunk)
      } catch (error) {
        this.close(error)
      }
    }
  }

  /** A broker rejects a token with a reason and no error code, which kafkajs treats as success. */
  private detectRejectedTokens(): void {
    const send = this.kafkajsConnection.send.bind(this.kafkajsConnection)
    this.kafkajsConnection.send = async (request) => {
      const response = await send(request)
      const reason = response.authBytes?.toString('utf8', 4)
      if (reason) throw new Error(`the token was refused with ${reason}`)
      return response
    }
  }

  private async open(): Promise<void> {
    const handshake = async (): Promise<void> => {
      await this.kafkajsConnection.connect()
      const { apis } = await this.sendRequest(ApiVersions, { softwareName: 'millrace', softwareVersion: '0' })
      this.versions = Object.fromEntries(apis.map((api) => [api.key, api]))
      this.kafkajsConnection.setVersions(this.versions)
      this.kafkajsConnection.setSupportAuthenticationProtocol(true)
    }
    await this.runWithTimeout(this.settings.connectionTimeout, Promise.race([this.closed.promise, handshake()]))
  }

  private authenticate(): Promise<void> {
    // If the socket failed meanwhile, that error is kept, and authentication is retried.
    const login = this.kafkajsConnection.authenticate().catch((error: unknown) => {
      if (hasCode(error, 'UNREACHABLE')) throw error
      const message = `Could not log in to the Kafka broker at ${this.name}: ${getErrorMessage(error)}`
      throw new MillraceError('ACCESS_DENIED', `${message}. Check the SASL mechanism and credentials`)
    })
    return this.runWithTimeout(this.settings.authenticationTimeout, Promise.race([this.closed.promise, login]))
  }

  private async runWithTimeout<T>(timeoutMs: number, work: Promise<T>): Promise<T> {
    const onTimeout = (): void => {
      // A request that was sent before a throttled response arrived is read only when the throttle ends.
      const remainingMs = this.throttledUntil > 0 ? this.throttledUntil + timeoutMs - performance.now() : 0
      if (remainingMs > 0) timer = setTimeout(onTimeout, remainingMs)
      else this.close(`no response within ${timeoutMs} ms`)
    }
    let timer = setTimeout(onTimeout, timeoutMs)
    try {
      return await work
    } catch (error) {
      throw this.close(error)
    } finally {
      clearTimeout(timer)
    }
  }

  private async sendRequest<Request, Response>(
    api: Api<Request, Response>,
    request: Request,
    version = api.version,
  ): Promise<Response> {
    if (this.failure) throw this.failure
    const correlationId = this.kafkajsConnection.nextCorrelationId()
    const encoding = getEncoding(api, version)
    const parts = this.encode(api, request, correlationId, encoding)
    const { payload } = await new Promise<{ payload: Buffer }>((resolve, reject) => {
      const entry = { correlationId, resolve, reject }
      this.kafkajsConnection.requestQueue.push({ entry, expectResponse: true, sendRequest: () => this.write(parts) })
    })
    const reader = new ByteReader(payload)
    if (encoding.isFlexible && api.key !== ApiVersions.key) skipTaggedFields(reader)
    const response = api.response.read(reader, encoding)
    const { throttleTime = 0 } = response as { throttleTime?: number }
    if (throttleTime > 0) this.throttledUntil = Math.max(this.throttledUntil, performance.now() + throttleTime)
    return response
  }

  private encode<Request>(
    api: Api<Request, unknown>,
    request: Request,
    correlationId: number,
    encoding: Encoding,
  ): Buffer[] {
    const writer = new RequestWriter()
    int32.write(writer, 0, encoding)
    int16.write(writer, api.key, encoding)
    int16.write(writer, encoding.version, encoding)
    int32.write(writer, correlationId, encoding)
    int16.write(writer, this.clientId.length, encoding)
    writer.raw(this.clientId)
    if (encoding.isFlexible) writer.byte(0)
    api.request.write(writer, request, encoding)
    const parts = writer.toBuffers()
    writer.buffer.writeInt32BE(parts.reduce((size, part) => size + part.length, -4))
    return parts
  }

  private write(parts: Buffer[]): void {
    const socket = this.kafkajsConnection.socket!
    socket.cork()
    for (const part of parts) socket.write(part)
    socket.uncork()
  }
}
