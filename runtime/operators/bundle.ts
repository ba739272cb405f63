import type { Bundle } from '../../core/api/process-function.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Cursor } from './cursor.ts'
import { checkInHandler } from './handler-context.ts'
import type { Emit } from './operator.ts'

/** How long a bundle may hold the watermark back while its chain has a backlog. */
const MAX_BUNDLE_AGE_MS = 250

/** Tracks the records whose output a process function has deferred to `finishBundle`. No checkpoint stores a bundle. */
export class RecordBundle implements Bundle {
  isEmpty = true
  /** The output watermark before the first record, or Infinity. */
  watermark = Infinity
  private maxTimestamp = -Infinity
  private startedAt = 0

  constructor(
    private readonly cursor: Cursor,
    private readonly isEnabled: boolean,
    private readonly finishBundle: () => void,
  ) {}

  get isExpired(): boolean {
    return !this.isEmpty && performance.now() - this.startedAt >= MAX_BUNDLE_AGE_MS
  }

  add(): boolean {
    if (this.isEmpty && !this.start()) return false
    const { timestamp } = this.cursor
    if (timestamp > this.maxTimestamp) this.maxTimestamp = timestamp
    return true
  }

  finish(): void {
    if (this.isEmpty) return
    const { cursor } = this
    cursor.preserveMetadata(() => {
      cursor.timestamp = this.maxTimestamp === -Infinity ? NaN : this.maxTimestamp
      cursor.outputWatermark = this.watermark
      cursor.origin = ''
      cursor.position = 0
      this.isEmpty = true
      this.watermark = Infinity
      this.maxTimestamp = -Infinity
      this.finishBundle()
    })
    if (!this.isEmpty) throw new MillraceError('INVALID_JOB', 'ctx.bundle.add was called in finishBundle')
  }

  /** Each record carries a watermark, which must not pass the bundle. */
  wrapOutput(emit: Emit): Emit {
    const { cursor } = this
    return (value) => {
      if (this.isEmpty) return emit(value)
      const { outputWatermark } = cursor
      cursor.outputWatermark = Math.min(outputWatermark, this.watermark)
      emit(value)
      cursor.outputWatermark = outputWatermark
    }
  }

  private start(): boolean {
    checkInHandler(this.cursor, 'ctx.bundle.add')
    if (!this.isEnabled) return false
    this.isEmpty = false
    this.watermark = this.cursor.outputWatermark
    this.startedAt = performance.now()
    return true
  }
}
