import { hash } from 'node:crypto'
import { ByteWriter } from '../../../core/util/bytes.ts'
import { hasCode } from '../../../core/util/errors.ts'
import { copyDetached, ValueEncoder } from '../../../state/codec/index.ts'
import type { OperatorContext } from '../../operators/operator.ts'
import type { Timeline } from '../timeline.ts'
import type { AuxiliaryState } from './auxiliary-state.ts'
import { setMark } from './marks.ts'

const RESULT_ID_BYTES = 6

/** The id of a result, and its value if a downstream operator may need its retraction. */
type EmittedResult = readonly [resultId: number, value?: unknown]

/**
 * The current key's provisional results, by timestamp. A result is identified by a hash of what it was computed from, so
 * that it is emitted once however often it is computed again, also by a function that is not deterministic.
 */
export class ProvisionalResults {
  /** Whether results are being computed on a copy of the key's state. */
  isPreviewing = false
  /** False as long as no key has had provisional results or input. */
  isUsed = false
  /** Emitted in an earlier preview, and not computed again since. */
  private readonly unconfirmed: Timeline<EmittedResult>
  /** The results of the key's current preview. */
  private readonly previewed: Timeline<EmittedResult>
  private readonly encoder = new ValueEncoder(new ByteWriter())

  constructor(
    private readonly context: OperatorContext,
    state: AuxiliaryState,
  ) {
    this.unconfirmed = state.createTimeline('unconfirmed')
    this.previewed = state.createTimeline('previewed')
  }

  /** Whether the current key's results must go through `emit`. Otherwise the operator emits them itself. */
  get isTracking(): boolean {
    return this.isUsed && (this.isPreviewing || this.firstUnconfirmedTime < Infinity)
  }

  get firstUnconfirmedTime(): number {
    return this.unconfirmed.seek(-Infinity)
  }

  /** Emits the value that `computeValue` derives from `operands`, unless that result was emitted provisionally. */
  emit(timestamp: number, operands: unknown, computeValue: () => unknown): void {
    const { cursor, emit, emitsMarks } = this.context
    const resultId = this.computeId(timestamp, operands)
    if (this.seekUnconfirmed(timestamp, resultId)) {
      const result = this.unconfirmed.value
      this.unconfirmed.removeAtCursor()
      if (this.isPreviewing) this.previewed.insert(timestamp, result)
      return
    }
    const value = computeValue()
    const result = this.isPreviewing && emitsMarks ? createRetractableResult(resultId, value) : ([resultId] as const)
    if (this.isPreviewing) this.previewed.insert(timestamp, result)
    if (result.length > 1) return this.emitMarked(timestamp, resultId, value, false)
    cursor.timestamp = timestamp
    emit(value)
  }

  /** Whether `emit` would emit nothing. */
  includes(timestamp: number, operands: unknown): boolean {
    return this.seekUnconfirmed(timestamp, this.computeId(timestamp, operands))
  }

  /** Retracts the unconfirmed results whose timestamps are at most `maxTimestamp`. */
  retractUpTo(maxTimestamp: number): void {
    const { unconfirmed } = this
    for (let time = this.firstUnconfirmedTime; time <= maxTimestamp; time = this.firstUnconfirmedTime) {
      const result = unconfirmed.value
      unconfirmed.removeAtCursor()
      if (result.length > 1 && this.context.emitsMarks) this.emitMarked(time, result[0], result[1], true)
    }
  }

  /** Makes the results of the key's preview unconfirmed. */
  closePreview(): void {
    const { previewed, unconfirmed } = this
    for (let time = previewed.seek(-Infinity); time < Infinity; time = previewed.next()) {
      unconfirmed.insert(time, previewed.value)
    }
    previewed.remove(-Infinity, Infinity)
  }

  private emitMarked(timestamp: number, resultId: number, value: unknown, isRetraction: boolean): void {
    const { cursor, emit } = this.context
    cursor.preserveMetadata(() => {
      cursor.timestamp = timestamp
      setMark(cursor, resultId, isRetraction)
      emit(value)
    })
  }

  private seekUnconfirmed(timestamp: number, resultId: number): boolean {
    const { unconfirmed } = this
    for (let time = unconfirmed.seek(timestamp); time === timestamp; time = unconfirmed.next()) {
      if (unconfirmed.value[0] === resultId) return true
    }
    return false
  }

  private computeId(timestamp: number, operands: unknown): number {
    const { encoder, context } = this
    encoder.out.length = 0
    encoder.begin()
    encoder.writeGraph([context.operatorId, context.cursor.key, timestamp, operands])
    return hash('sha1', encoder.out.buffer.subarray(0, encoder.out.length), 'buffer').readUIntBE(0, RESULT_ID_BYTES)
  }
}

/** A value that state cannot hold, such as an instance of a class, is emitted as an ordinary record. */
function createRetractableResult(resultId: number, value: unknown): EmittedResult {
  try {
    return [resultId, copyDetached(value)]
  } catch (error) {
    if (hasCode(error, 'UNSTORABLE_VALUE')) return [resultId]
    throw error
  }
}
