import type { Bundle, HandlerLogger, KeySelection, TimeDomain, TimerService } from '../../core/api/process-function.ts'
import type { SideOutput } from '../../core/api/side-output.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { MetricRegistry } from '../../core/spi/metrics.ts'
import type { Key } from '../../core/spi/state.ts'
import type { Cursor } from './cursor.ts'
import type { OperatorContext } from './operator.ts'
import { createOperatorLogger } from './operator-logger.ts'
import { createTimerService } from './timer-service.ts'

const MISSING_BUNDLE: Bundle = { add: throwNoFinishBundle, finish: throwNoFinishBundle }

/**
 * The `context` argument of a user's handler. One instance serves all records, and reads their metadata from the
 * cursor.
 */
export class HandlerContext {
  readonly subtaskIndex: number
  readonly parallelism: number
  readonly isRestored: boolean
  readonly timerService: TimerService
  readonly counter: MetricRegistry['counter']
  readonly gauge: MetricRegistry['gauge']
  readonly registerStatistics: MetricRegistry['registerStatistics']
  readonly log: HandlerLogger
  readonly output: <T>(tag: SideOutput<T>, value: T) => void
  readonly currentWatermark: () => number
  rejectLateRecord: (value: unknown, watermark?: number) => void = throwNoLateData
  /** Set on the context of `processBroadcastElement`. */
  applyToKeyedState: ((value: unknown, selection?: KeySelection) => void) | undefined = undefined
  bundle: Bundle = MISSING_BUNDLE
  checkpointId: number | undefined = undefined
  timeDomain: TimeDomain | undefined = undefined
  readonly #cursor: Cursor

  constructor(
    context: OperatorContext,
    readonly state: object,
    readonly broadcast: object,
    usesTimers: boolean,
  ) {
    this.#cursor = context.cursor
    this.subtaskIndex = context.subtaskIndex
    this.parallelism = context.parallelism
    this.isRestored = context.isRestored
    this.timerService = createTimerService(context, usesTimers)
    this.currentWatermark = this.timerService.currentWatermark
    this.counter = context.counter
    this.gauge = context.gauge
    this.registerStatistics = context.registerStatistics
    this.log = createOperatorLogger(context)
    this.output = (tag, value) => {
      checkInHandler(context.cursor, 'ctx.output')
      context.sideOutputs.get(tag.name)?.(value)
    }
  }

  get key(): Key | undefined {
    return this.#cursor.key
  }

  get timestamp(): number | undefined {
    const { timestamp } = this.#cursor
    return Number.isNaN(timestamp) ? undefined : timestamp
  }
}

function throwNoFinishBundle(): never {
  throw new MillraceError('INVALID_JOB', 'ctx.bundle needs a finishBundle handler')
}

function throwNoLateData(): never {
  throw new MillraceError('INVALID_JOB', 'rejectLateRecord needs a keyed process function with the property lateData')
}

/** Throws if no handler is running, since output from a later callback would belong to no checkpoint. */
export function checkInHandler(cursor: Cursor, methodName: string): void {
  if (cursor.active) return
  throw new MillraceError(
    'INVALID_JOB',
    `${methodName} was called after its handler returned. Use a timer, or mapAsync`,
  )
}
