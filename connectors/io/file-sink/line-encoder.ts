import { cloneRecord } from '../../../core/formats/clone-record.ts'
import { ByteWriter } from '../../../core/util/bytes.ts'
import { FormatNotReady, MillraceError } from '../../../core/util/errors.ts'
import type { Format, FormatContext } from '../../../core/spi/format.ts'
import type { SinkContext } from '../../../core/spi/sink.ts'
import type { FormatWaiter } from '../../../core/util/format-waiter.ts'
import { createLineContext } from '../options.ts'

const LF = 0x0a
const CR = 0x0d

type FailRecord = (error: unknown) => void

/** Encodes the records of a batch into a buffer of lines. */
export class LineEncoder<T> {
  private readonly context: FormatContext
  private readonly lines = new ByteWriter()
  /** Set after the format throws `FormatNotReady`. `values` are copies of the records still to be encoded. */
  private pending: { notReady: FormatNotReady; values: [value: T, fail: FailRecord | undefined][] } | undefined

  constructor(
    private readonly format: Format<T>,
    private readonly target: string,
    private readonly awaitFormat: FormatWaiter,
    private readonly captureRecord?: SinkContext['captureRecord'],
  ) {
    this.context = createLineContext(target)
  }

  get isEmpty(): boolean {
    return this.lines.length === 0 && !this.pending
  }

  /** `fail` is given for a record that was added before, and takes its error. */
  add(value: T, fail?: FailRecord): void {
    try {
      if (!this.pending) return this.append(this.format.encode(value, this.context))
    } catch (error) {
      if (!(error instanceof FormatNotReady)) {
        if (fail) return fail(error)
        throw error
      }
      this.pending = { notReady: error, values: [] }
    }
    this.pending.values.push([cloneRecord(value), fail ?? this.captureRecord?.()])
  }

  /** Returns the lines added since the last call. The buffer is valid until the next `add`. */
  async take(): Promise<Buffer> {
    while (this.pending) {
      const { notReady, values } = this.pending
      await this.awaitFormat(notReady)
      this.pending = undefined
      for (const [value, fail] of values) this.add(value, fail)
    }
    const bytes = this.lines.view()
    this.lines.length = 0
    return bytes
  }

  private append(encoded: string | Uint8Array): void {
    const { lines } = this
    if (typeof encoded === 'string') {
      if (encoded.includes('\n') || encoded.includes('\r')) throw this.createLineBreakError()
      lines.reserve(encoded.length * 3)
      lines.length += lines.buffer.write(encoded, lines.length)
    } else {
      if (encoded.includes(LF) || encoded.includes(CR)) throw this.createLineBreakError()
      lines.raw(encoded)
    }
    lines.byte(LF)
  }

  private createLineBreakError(): MillraceError {
    return new MillraceError(
      'OUTPUT_REFUSED',
      `A record for ${this.target} contains a line break, so it would be read back as two. Use json(), which escapes it`,
    )
  }
}
