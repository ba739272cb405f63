import type { Readable } from 'node:stream'
import { MillraceError, getErrorMessage } from '../../../core/util/errors.ts'
import type { Format, FormatContext } from '../../../core/spi/format.ts'
import { checkOneOf, checkPositiveInteger } from '../../../core/util/options.ts'
import type { PollResult, SourceContext, SourcePartition } from '../../../core/spi/source.ts'
import { isBadRecord } from '../../../core/formats/bad-record.ts'
import { checkFormat } from '../../../core/formats/check-format.ts'
import { skipByteOrderMark } from '../../../core/formats/utf8.ts'
import { SourceFormatWaiter, type SourceFormatWaiterContext } from '../../../core/util/format-waiter.ts'
import { createLineContext } from '../options.ts'
import { LineSplitter } from './line-splitter.ts'

const DEFAULT_MAX_LINE_BYTES = 16 * 2 ** 20
const MAX_LINE_BYTES_LIMIT = 2 ** 28
const MAX_BYTES_PER_POLL = 2 ** 20
const SPACE = 0x20
const TAB = 0x09

/** Options of the sources that decode one record from each line. */
export interface LineOptions<T> {
  /** Decodes each line, without its terminator. */
  format: Format<T>
  /** Whether to skip blank lines and remove leading and trailing spaces. Tabs are kept. Default true. */
  trim?: boolean
  /** The maximum line length. A longer line fails the job with `LIMIT_EXCEEDED`. Default 16 MiB, at most 256 MiB. */
  maxLineBytes?: number
}

export const LINE_OPTIONS = ['format', 'trim', 'maxLineBytes']

export function resolveLineOptions<T>(options: LineOptions<T>, owner: string): Required<LineOptions<T>> {
  const { format, trim = true, maxLineBytes = DEFAULT_MAX_LINE_BYTES } = options
  checkFormat(format, owner)
  return {
    format,
    trim: checkOneOf(trim, [true, false], `${owner}'s trim`),
    maxLineBytes: checkPositiveInteger(maxLineBytes, `${owner}'s maxLineBytes`, MAX_LINE_BYTES_LIMIT),
  }
}

export interface LineListener {
  /** Called if the line at `lineNumber` cannot be decoded. The line is skipped unless this throws. */
  onBadLine(reason: string): void
  /** Receives every byte once, in order, after its line has been emitted or skipped. */
  onConsumed?(bytes: Buffer): void
}

/** Emits the lines of a stream as records. Read-ahead is limited to the stream's own buffer. */
export class LineReader<T> {
  /** The number of the line being emitted, or otherwise of the last line. */
  lineNumber = 0
  readonly partition: SourcePartition<T>
  private readonly formatContext: FormatContext
  private readonly formatPause: SourceFormatWaiter
  private splitter = new LineSplitter()
  private stream: Readable | undefined

  constructor(
    private readonly origin: string,
    private readonly options: Required<LineOptions<T>>,
    private readonly context: Pick<SourceContext<T>, 'addPartition'> & SourceFormatWaiterContext,
    private readonly listener: LineListener,
  ) {
    this.partition = context.addPartition(origin, 'line')
    this.formatContext = createLineContext(origin)
    this.formatPause = new SourceFormatWaiter(context)
  }

  /** The number of bytes read that are not yet part of an emitted line. */
  get pendingByteCount(): number {
    return this.splitter.bytes.length - this.splitter.consumedBytes
  }

  readFrom(stream: Readable): void {
    const wake = (): void => this.context.wake()
    this.stream = stream.on('readable', wake).on('close', wake)
    this.splitter = new LineSplitter()
  }

  /** Returns `'finished'` once the stream has ended or failed and all complete lines are emitted. */
  poll(maxRecords: number): PollResult {
    const { splitter, stream } = this
    if (!stream || this.formatPause.isWaiting || this.partition.paused) return 'waiting'
    const lastByte = splitter.consumedBytes + MAX_BYTES_PER_POLL
    for (let count = 0; count < maxRecords && splitter.consumedBytes <= lastByte; count++) {
      const found = splitter.findLine(stream.readableEnded)
      if (splitter.end - splitter.start > this.options.maxLineBytes) throw this.createLineTooLongError()
      if (!found) return this.readMore(stream)
      if (!this.emitLine()) return 'waiting'
    }
    return 'more'
  }

  /** Passes the consumed bytes to `onConsumed`, and discards them. */
  discardConsumed(): void {
    const { splitter } = this
    if (splitter.consumedBytes > 0) this.listener.onConsumed?.(splitter.bytes.subarray(0, splitter.consumedBytes))
    splitter.discardConsumed()
  }

  private readMore(stream: Readable): PollResult {
    const chunk = stream.read() as Buffer | null
    if (chunk === null) return stream.closed ? 'finished' : 'waiting'
    this.discardConsumed()
    this.splitter.append(chunk)
    return 'more'
  }

  /** Returns false if the format is not ready and the line must be retried. */
  private emitLine(): boolean {
    const { splitter, options } = this
    const { bytes } = splitter
    let { end } = splitter
    // Any line may start with a byte order mark, since files may be concatenated.
    let start = skipByteOrderMark(bytes, splitter.start, end)
    this.lineNumber++
    if (options.trim) {
      // Tabs are kept because they may delimit empty fields.
      while (start < end && bytes[start] === SPACE) start++
      while (start < end && bytes[end - 1] === SPACE) end--
    }
    const isDone = (options.trim && isBlank(bytes, start, end)) || this.emitRecord(bytes, start, end)
    if (isDone) splitter.consumeLine()
    else this.lineNumber--
    return isDone
  }

  private emitRecord(bytes: Buffer, start: number, end: number): boolean {
    let value: T
    try {
      value = this.options.format.decode(bytes, start, end, this.formatContext)
    } catch (error) {
      return this.handleDecodeError(error)
    }
    this.partition.emit(value, this.lineNumber)
    return true
  }

  private handleDecodeError(error: unknown): boolean {
    if (isBadRecord(error)) {
      this.listener.onBadLine(getErrorMessage(error))
      return true
    }
    this.formatPause.startWaiting(error)
    return false
  }

  private createLineTooLongError(): MillraceError {
    return new MillraceError(
      'LIMIT_EXCEEDED',
      `${this.origin}, line ${this.lineNumber + 1}: the line is longer than ${this.options.maxLineBytes} bytes. ` +
        'Put one record on each line, or raise maxLineBytes',
    )
  }
}

function isBlank(bytes: Buffer, start: number, end: number): boolean {
  while (start < end && (bytes[start] === SPACE || bytes[start] === TAB)) start++
  return start === end
}
