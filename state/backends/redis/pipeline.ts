import type { Socket } from 'node:net'
import { ByteWriter, copyBytes } from '../../../core/util/bytes.ts'
import { ReplyError } from './errors.ts'
import { ARRAY, BULK, MINUS, ReplyReader } from './resp.ts'
import { MAX_REUSED_BYTES } from './writer-pool.ts'

/** The connection fails if a reply is outstanding and the server sends nothing for this long. */
const REPLY_TIMEOUT_MS = 20_000

interface PendingBatch {
  /** The number of RESP values not yet received, including array elements. */
  remainingValueCount: number
  resolve: (replies: ReplyReader) => void
  reject: (error: Error) => void
}

/** Writes batches of commands to a socket and returns their replies as bytes. Any error closes the socket. */
export class Pipeline {
  private readonly pendingBatches: PendingBatch[] = []
  /** Starts with the first reply of the oldest pending batch. */
  private receiveBuffer = new ByteWriter(0)
  private readonly scanner = new ReplyReader(this.receiveBuffer.buffer)
  private failure: Error | undefined

  constructor(private readonly socket: Socket) {
    socket.on('data', (chunk: Buffer) => this.receive(chunk))
    socket.on('error', (error) => this.fail(error))
    socket.on('close', () => this.fail(new Error('the connection was closed')))
    socket.setTimeout(REPLY_TIMEOUT_MS).on('timeout', () => {
      if (this.pendingBatches.length > 0) this.fail(new Error(`no answer in ${REPLY_TIMEOUT_MS} ms`))
    })
  }

  exchange(commands: Buffer, count: number): Promise<ReplyReader> {
    return new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure)
      this.pendingBatches.push({ remainingValueCount: count, resolve, reject })
      this.socket.write(commands)
    })
  }

  private receive(chunk: Buffer): void {
    this.receiveBuffer.raw(chunk)
    while (this.pendingBatches.length > 0 && this.scanReplies(this.pendingBatches[0]!)) {
      this.pendingBatches.shift()!.resolve(new ReplyReader(this.takeScannedBytes()))
    }
  }

  /** Removes the bytes before the scanner's position from `receiveBuffer`, and returns them. */
  private takeScannedBytes(): Buffer {
    const received = this.receiveBuffer.view()
    const end = this.scanner.position
    const isReused = this.receiveBuffer.buffer.length <= MAX_REUSED_BYTES
    const scanned = isReused ? copyBytes(received.subarray(0, end)) : received
    if (!isReused) this.receiveBuffer = new ByteWriter(0)
    this.receiveBuffer.length = this.scanner.position = 0
    this.receiveBuffer.raw(received, end)
    return scanned
  }

  /** Skips the values of `batch` that have arrived. Returns whether all its replies are complete. */
  private scanReplies(batch: PendingBatch): boolean {
    const { scanner } = this
    const { buffer, length } = this.receiveBuffer
    scanner.buffer = buffer
    for (; batch.remainingValueCount > 0; batch.remainingValueCount--) {
      const lineEnd = scanner.findLineEnd(length)
      if (lineEnd < 0) return false
      const type = buffer[scanner.position]
      if (type === MINUS) {
        this.fail(new ReplyError(buffer.toString('utf8', scanner.position + 1, lineEnd)))
        return false
      }
      if (type === BULK) scanner.string()
      else if (type === ARRAY) batch.remainingValueCount += Math.max(scanner.number(), 0)
      else scanner.position = lineEnd
    }
    return scanner.position <= length
  }

  private fail(error: Error): void {
    this.failure ??= error
    this.socket.destroy()
    for (const { reject } of this.pendingBatches.splice(0)) reject(this.failure)
  }
}
