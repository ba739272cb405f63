import type { TimeAssigner } from '../../../core/api/window-assigners.ts'
import type { WindowFunctionDescription } from '../../../core/graph/node.ts'
import { CalendarWindows } from './calendar-windows.ts'
import { SeparateWindows } from './separate-windows.ts'
import { SessionWindows } from './session-windows.ts'
import { SlicedWindows } from './sliced-windows.ts'
import type { WindowContext, Windows } from './windows.ts'

export function createWindows(assigner: TimeAssigner, fn: WindowFunctionDescription, context: WindowContext): Windows {
  if (assigner.kind === 'session') return new SessionWindows(assigner.gap, context)
  if (assigner.kind === 'calendar') return new CalendarWindows(assigner, context)
  const sharesSlices = fn.merges === 'slices' && assigner.size > assigner.slide
  return sharesSlices ? new SlicedWindows(assigner, context) : new SeparateWindows(assigner, context)
}

/** The result is part of the window definition that checkpoints store. */
export function describeFunction({ kind }: WindowFunctionDescription, windows: Windows): string {
  return windows instanceof SlicedWindows ? `${kind} on shared slices` : kind
}
