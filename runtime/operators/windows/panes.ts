import type { WindowAssigner } from '../../../core/api/window-assigners.ts'
import type { WindowFunctionDescription } from '../../../core/graph/node.ts'
import type { StateDescriptors } from '../../../core/spi/state.ts'
import { copyGraph } from '../../../state/codec/index.ts'
import type { TimedLogicContext } from '../../time/provisional/provisional-operator.ts'
import { createTimelineStates, type Timeline } from '../../time/timeline.ts'
import type { Session } from './session-windows.ts'
import type { FireWindow, WindowContext } from './windows.ts'

// The state of a window operator's panes, and the lifecycle of windows that have one each, under their due time.

const PANES_STATE = 'windows'
/** Small, since a checkpoint writes whole pages and accumulators may be large. */
const PANES_PER_PAGE = 16

type FirePaneCallback<Pane> = (dueTime: number, pane: Pane) => void

export function createPaneStates({ kind }: WindowAssigner, fn: WindowFunctionDescription): StateDescriptors {
  if (fn.kind === 'process') return createTimelineStates(PANES_STATE)
  return createTimelineStates(PANES_STATE, fn.stateOptions, (pane, migrate) =>
    kind === 'session' ? { ...(pane as Session), accumulator: migrate((pane as Session).accumulator) } : migrate(pane),
  )
}

export function createPanes(createTimeline: TimedLogicContext['createTimeline']): Timeline<unknown> {
  return createTimeline(PANES_STATE, PANES_PER_PAGE)
}

/** Adds a record to the window that is due at `dueTime`, whose pane is its accumulator. */
export function addToPane(
  context: WindowContext,
  dueTime: number,
  value: unknown,
  timestamp: number,
  watermark: number,
  fire: FirePaneCallback<unknown>,
): void {
  const { panes, contents } = context
  const exists = panes.seek(dueTime) === dueTime
  const accumulator = contents.add(value, timestamp, exists ? panes.value : undefined)
  if (exists) panes.replace(accumulator)
  else panes.insert(dueTime, accumulator)
  if (!exists || dueTime <= watermark) schedulePane(context, dueTime, accumulator, watermark, fire)
}

/** Implements `Windows.fireOpen`. */
export function fireOpenPanes(
  { panes }: WindowContext,
  from: number,
  to: number,
  fire: FireWindow,
  readPane: (dueTime: number, pane: unknown) => [start: number, accumulator: unknown],
): void {
  for (let dueTime = panes.seek(from); dueTime < Infinity; dueTime = panes.next()) {
    const [start, accumulator] = readPane(dueTime, panes.value)
    if (start > to) return
    fire(start, dueTime + 1, copyGraph(accumulator))
  }
}

/**
 * Call after adding a record to `pane`. Fires it again if `watermark` has passed `dueTime`, and schedules its firing or
 * cleanup.
 */
export function schedulePane<Pane>(
  { allowedLateness, wakeBy }: WindowContext,
  dueTime: number,
  pane: Pane,
  watermark: number,
  fire: FirePaneCallback<Pane>,
): void {
  if (dueTime > watermark) return wakeBy(dueTime)
  fire(dueTime, copyGraph(pane))
  wakeBy(dueTime + allowedLateness)
}

export function advancePanes<Pane>(context: WindowContext, time: number, fire: FirePaneCallback<Pane>): void {
  const { panes, contents, allowedLateness, wakeBy } = context
  let next = panes.seek(time)
  if (next === time) {
    const pane = panes.value as Pane
    next = panes.next()
    fire(time, allowedLateness === 0 ? pane : copyGraph(pane))
  }
  let first = panes.seek(-Infinity)
  while (first + allowedLateness <= time) {
    contents.removeBefore?.(first + 1)
    first = panes.remove(first, first + 1)
  }
  wakeBy(Math.min(next, first + allowedLateness))
}
