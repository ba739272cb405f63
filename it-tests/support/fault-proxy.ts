import { once } from 'node:events'
import { connect, createServer, type Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { findFreePort, LOOPBACK } from '../services/ports.ts'

export type Direction = 'request' | 'reply'

/** `drop` discards the chunk, and `cut` closes the connection instead of forwarding it. */
export type FaultAction = 'pass' | 'drop' | 'cut'

/** Selects the action for each chunk. While its promise is pending, later chunks in that direction wait. */
export type Interceptor = (
  chunk: Buffer,
  direction: Direction,
  connection: number,
) => FaultAction | Promise<FaultAction>

/** A TCP proxy between two loopback ports that injects faults. */
export class FaultProxy {
  private readonly sockets = new Set<Socket>()
  private readonly server = createServer({ noDelay: true }, (client) => this.accept(client))
  private interceptor: Interceptor = () => 'pass'
  private rewriteReply: ((chunk: Buffer) => Buffer) | undefined
  private isRefusing = false
  private connectionCount = 0

  constructor(
    readonly port: number,
    private readonly targetPort: number,
  ) {}

  get address(): string {
    return `${LOOPBACK}:${this.port}`
  }

  /** Replaces the current fault with `interceptor`. */
  intercept(interceptor: Interceptor): void {
    this.interceptor = interceptor
  }

  /** Forwards what `rewrite` returns in place of each Kafka response frame, until `heal`. */
  rewriteReplies(rewrite: (frame: Buffer) => Buffer): void {
    this.rewriteReply = rewrite
  }

  delay(delayMs: number, onlyDirection?: Direction): void {
    this.intercept((_, direction) => (onlyDirection && onlyDirection !== direction ? 'pass' : sleep(delayMs, 'pass')))
  }

  /** Discards traffic and keeps the connections open, which simulates a network partition. */
  drop(onlyDirection?: Direction): void {
    this.intercept((_, direction) => (onlyDirection && onlyDirection !== direction ? 'pass' : 'drop'))
  }

  /** Closes the connections that are open now. */
  cut(): void {
    for (const socket of this.sockets) socket.destroy()
  }

  /** Closes every connection, new ones too, until `heal`. */
  refuse(): void {
    this.isRefusing = true
    this.cut()
  }

  /** Removes all faults. A connection that has lost bytes is closed when it next receives data. */
  heal(): void {
    this.isRefusing = false
    this.rewriteReply = undefined
    this.intercept(() => 'pass')
  }

  async listen(): Promise<void> {
    await once(this.server.listen(this.port, LOOPBACK), 'listening')
  }

  async stop(): Promise<void> {
    this.cut()
    await once(this.server.close(), 'close')
  }

  private accept(client: Socket): void {
    if (this.isRefusing) return void client.destroy()
    const server = connect({ port: this.targetPort, host: LOOPBACK, noDelay: true })
    const connection = this.connectionCount++
    void this.relay(client, server, 'request', connection)
    void this.relay(server, client, 'reply', connection)
  }

  private async relay(from: Socket, to: Socket, direction: Direction, connection: number): Promise<void> {
    this.sockets.add(from.on('error', () => {}).once('close', () => this.sockets.delete(from)))
    let hasLostBytes = false
    let pending = Buffer.alloc(0)
    // A broker writes a fetch response's header and records separately, so a chunk need not be a frame.
    const rewriteFrames = (chunk: Buffer, rewrite: (frame: Buffer) => Buffer): Buffer => {
      const frames: Buffer[] = []
      pending = Buffer.concat([pending, chunk])
      while (pending.length >= 4 && pending.length >= 4 + pending.readInt32BE()) {
        const frameLength = 4 + pending.readInt32BE()
        frames.push(rewrite(pending.subarray(0, frameLength)))
        pending = pending.subarray(frameLength)
      }
      return Buffer.concat(frames)
    }
    try {
      for await (const chunk of from) {
        const action = await this.interceptor(chunk, direction, connection)
        if (action === 'cut' || (action === 'pass' && hasLostBytes)) break
        const forwarded = direction === 'reply' && this.rewriteReply ? rewriteFrames(chunk, this.rewriteReply) : chunk
        if (action === 'drop') hasLostBytes = true
        else await new Promise((resolve) => to.write(forwarded, resolve))
      }
    } catch {
      // A broken connection is passed on like a closed one.
    }
    to.destroySoon()
  }
}

export async function startFaultProxy(targetPort: number): Promise<FaultProxy> {
  const proxy = new FaultProxy(await findFreePort(), targetPort)
  await proxy.listen()
  return proxy
}
