import type { Emit, OperatorContext } from '../operator.ts'
import { checkSynchronous } from '../stateless.ts'
import { createLateRecordHandler } from '../../time/late-records.ts'
import {
  defineTimedOperator,
  type TimedLogic,
  type TimedLogicContext,
} from '../../time/provisional/provisional-operator.ts'
import { getEventTime } from '../../time/record-time.ts'
import { definitionStates, restoreDefinition } from '../../time/saved-definition.ts'
import { describeAssigner, type TimeAssigner } from '../../../core/api/window-assigners.ts'
import { createWindowFunction, type WindowFunction } from './contents.ts'
import { defineCountWindow } from './count-window.ts'
import { createWindows, describeFunction } from './create-windows.ts'
import { EarlyResults } from './early-results.ts'
import { createPaneStates, createPanes } from './panes.ts'
import type { FireWindow, WindowContents, Windows } from './windows.ts'
import type { WindowDescription, WindowFunctionDescription, WindowSettings } from '../../../core/graph/node.ts'
import type { OperatorDefinition } from '../definition.ts'

export function defineWindow(description: WindowDescription): OperatorDefinition {
  const definition = defineByAssigner(description)
  return {
    ...definition,
    createOperator: (context) =>
      definition.createOperator!(context.hasDeadLetters ? { ...context, emit: emitWithoutOrigin(context) } : context),
  }
}

/** A result stems from many records. If it fails, a dead letter of the one that fired it would lose the others. */
function emitWithoutOrigin({ cursor, emit }: OperatorContext): Emit {
  return (result) => {
    const { origin } = cursor
    cursor.origin = ''
    emit(result)
    cursor.origin = origin
  }
}

function defineByAssigner({ settings, windowFunction }: WindowDescription): OperatorDefinition {
  const { assigner } = settings
  if (assigner.kind === 'count') return defineCountWindow(assigner, windowFunction)
  const fn = { ...windowFunction, ...createWindowFunction(windowFunction) }
  return defineTimedOperator({
    descriptors: { ...createPaneStates(assigner, fn), ...fn.descriptors, ...definitionStates },
    domain: settings.time,
    latePolicy: settings.time === 'event' ? settings.latePolicy : undefined,
    watermarkDelayMs: settings.allowedLateness,
    emitsOnTimer: true,
    createLogic: (logicContext) => new WindowLogic(logicContext, { ...settings, assigner }, fn),
  })
}

interface SavedWindows {
  readonly text: string
  readonly allowedLateness: number
  /** The cleanup watermark: windows due by this time have been removed. The property name is stored. */
  readonly horizon: number
  /** The subtask's watermark when it computed `horizon`. Absent in format 1. */
  readonly watermark?: number
}

/**
 * A subtask with stored input resumes behind the others, and their cleanup watermarks must not make that input late.
 */
function computeCleanupWatermark(
  { horizon: cleanupWatermark, allowedLateness, watermark: savedWatermark }: SavedWindows,
  watermark: number,
): number {
  const lagMs = savedWatermark !== undefined && savedWatermark > watermark ? savedWatermark - watermark : 0
  return Math.max(cleanupWatermark - lagMs, watermark - allowedLateness)
}

/** Assigns records to a key's windows and fires them. Each key has one timer, for its next firing or cleanup. */
class WindowLogic implements TimedLogic {
  readonly inputs: TimedLogic['inputs']
  private readonly context: OperatorContext
  private readonly contents: WindowContents
  private readonly windows: Windows
  private readonly earlyResults: EarlyResults
  /** A record may still come in the clock's current millisecond, so a processing-time timer is set for the next. */
  private readonly timerDelayMs: number
  /** The windows due by this time were dropped before the restart. A longer `allowedLateness` must not reopen them. */
  private restoredCleanupWatermark = -Infinity

  constructor(
    private readonly logicContext: TimedLogicContext,
    private readonly settings: WindowSettings & { assigner: TimeAssigner },
    private readonly fn: WindowFunctionDescription & WindowFunction,
  ) {
    this.context = logicContext.context
    this.timerDelayMs = settings.time === 'processing' ? 1 : 0
    this.contents = fn.createContents(logicContext)
    this.windows = createWindows(settings.assigner, fn, {
      contents: this.contents,
      allowedLateness: settings.allowedLateness,
      panes: createPanes(logicContext.createTimeline),
      wakeBy: (time) => logicContext.wakeBy(time + this.timerDelayMs),
      fire: this.fire,
    })
    this.earlyResults = new EarlyResults(logicContext, settings.emitEveryMs ?? 0, (from, to) =>
      this.fireOpenWindows(from, to),
    )
    this.inputs = [settings.time === 'event' ? this.createEventTimeInput() : this.createProcessingTimeInput()]
  }

  open(): void {
    const { assigner, time, allowedLateness } = this.settings
    const { watermark } = this.context.cursor
    this.restoredCleanupWatermark = restoreDefinition<SavedWindows>(this.context, (restored) => ({
      text: `${describeAssigner(assigner)} in ${time} time with ${describeFunction(this.fn, this.windows)}`,
      allowedLateness,
      horizon: Math.max(...restored.map((saved) => computeCleanupWatermark(saved, watermark))),
      watermark,
    })).horizon
  }

  advance(time: number): void {
    this.windows.advance(time - this.timerDelayMs)
  }

  onProcessingTime(time: number): void {
    this.earlyResults.onProcessingTime(time)
  }

  private readonly fire: FireWindow = (start, end, accumulator) => {
    if (this.logicContext.results.isTracking) this.fireTracked(start, end, accumulator)
    else this.emitResult(start, end, accumulator, true)
  }

  private fireTracked(start: number, end: number, accumulator: unknown): void {
    const operands = this.getOperands(start, end, accumulator)
    this.logicContext.results.emit(end - 1, operands, () => this.createResult(start, end, accumulator, true))
  }

  /** Emits the early results of the open windows that overlap the timestamps from `from` to `to`. */
  private fireOpenWindows(from: number, to: number): void {
    const { results } = this.logicContext
    // The job may have lost the option since the timer was set.
    if (this.settings.emitEveryMs === undefined) return
    const firstOpenTime = this.settings.time === 'event' ? this.context.cursor.watermark + 1 : -Infinity
    this.windows.fireOpen(Math.floor(Math.max(from, firstOpenTime)), to, (start, end, accumulator) => {
      const hasFired = results.isTracking && results.includes(end - 1, this.getOperands(start, end, accumulator))
      if (!hasFired) this.emitResult(start, end, accumulator, false)
    })
  }

  /** What a window's result is computed from, besides its key and its end. */
  private getOperands(start: number, end: number, accumulator: unknown): unknown {
    return [start, this.contents.listRecords?.(start, end) ?? accumulator]
  }

  private emitResult(start: number, end: number, accumulator: unknown, isFinal: boolean): void {
    const result = this.createResult(start, end, accumulator, isFinal)
    this.context.cursor.timestamp = end - 1
    this.context.emit(result)
  }

  private createResult(start: number, end: number, accumulator: unknown, isFinal: boolean): unknown {
    const value = checkSynchronous(this.contents.getResult(start, end, accumulator))
    const { key } = this.context.cursor
    return this.settings.emitEveryMs === undefined ? { key, start, end, value } : { key, start, end, value, isFinal }
  }

  private createEventTimeInput(): TimedLogic['inputs'][number] {
    const { windows } = this
    const { cursor } = this.context
    const { allowedLateness, latePolicy, emitEveryMs } = this.settings
    const handleLateRecord = createLateRecordHandler(
      this.context,
      latePolicy,
      () => Math.ceil(cursor.watermark - cursor.timestamp) + 1,
    )
    return (value, watermark) => {
      const timestamp = getEventTime(cursor)
      const cleanupWatermark = Math.max(watermark - allowedLateness, Math.min(this.restoredCleanupWatermark, watermark))
      const isAdded = windows.add(value, timestamp, watermark, cleanupWatermark)
      if (isAdded && emitEveryMs !== undefined) this.earlyResults.recordChange(timestamp)
      // A record that falls between two windows is not late.
      if (!isAdded && timestamp < cleanupWatermark + 1) handleLateRecord(value)
    }
  }

  private createProcessingTimeInput(): TimedLogic['inputs'][number] {
    const { windows } = this
    const { clock } = this.context
    let now = -Infinity
    return (value) => {
      // A clock that is set back must not put records into windows that have fired.
      now = Math.max(now, Math.floor(clock.now()))
      const isAdded = windows.add(value, now, now - 1, now - 1)
      if (isAdded && this.settings.emitEveryMs !== undefined) this.earlyResults.recordChange(now)
    }
  }
}
