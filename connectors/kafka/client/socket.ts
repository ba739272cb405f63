import { connect, isIP, type Socket } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import type { Address } from './settings.ts'

const KEEP_ALIVE_MS = 60_000

/** Shared by all sockets of the thread, since each chunk is consumed before the next is read. */
const readBuffer = Buffer.allocUnsafeSlow(512 * 1024)

export interface SocketRequest extends Address {
  ssl: ConnectionOptions | boolean | null
  onConnect: () => void
}

/**
 * Opens a socket as kafkajs does, but reads into `readBuffer` without allocating. A chunk is valid only during
 * `onData`.
 */
export function openSocket({ host, port, ssl, onConnect }: SocketRequest, onData: (chunk: Buffer) => void): Socket {
  const callback = (size: number): boolean => {
    onData(readBuffer.subarray(0, size))
    return true
  }
  const options = { host, port, onread: { buffer: readBuffer, callback } }
  const servername = isIP(host) ? undefined : host
  const socket = ssl
    ? process.getBuiltinModule('node:tls').connect({ servername, ...options, ...(ssl === true ? {} : ssl) }, onConnect)
    : connect(options, onConnect)
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS)
}
