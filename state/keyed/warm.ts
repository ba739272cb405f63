// Software prefetching. With many keys, most time is spent on serial CPU cache misses. In a short loop that only reads,
// the CPU overlaps many misses, and the subsequent processing finds its data cached.

import { allocateObjectArray } from '../../core/util/arrays.ts'
import { evaluateGeneratedCode } from '../../core/util/generate.ts'
import { type ListCell, ListFormat } from '../cells/list-cell.ts'
import type { MapCell } from '../cells/map-cell.ts'
import { MapFormat } from '../cells/map-format.ts'
import { prefetchStoredObjects } from '../codec/stored-objects.ts'
import { type TimerCell, timerFormat } from '../timers/timer-cell.ts'
import type { Entries, Entry } from './entries.ts'
import type { Column } from './layout.ts'

/** The number of entries to prefetch at a time: few enough to stay in the CPU cache. */
export const WARM_SPAN = 128

/** The prefetched elements are spread evenly over an array up to this length. Of a longer one, they are the ends. */
const MAX_WARMED_LENGTH = 32

/** A list that is replaced at each record is read whole. Of a longer one, this many elements of each array are prefetched. */
const MAX_WARMED_ROW_ELEMENTS = 64
const ELEMENTS_PER_LINE = 8

type Warmer = (cells: readonly unknown[]) => number

const arrayWarmers = new Map<string, Warmer>()

/** Receives the values that the loops read, so that the compiler cannot eliminate the reads. */
export const warmed = { sum: 0 }

/** Prefetches the cells of `column` for the span that starts at `from`, and the contents that a record is likely to use. */
export function warmCells(entries: Entries, list: readonly Entry[], from: number, column: Column): void {
  const { position, format, label } = column
  const cells = allocateObjectArray<unknown>(Math.min(WARM_SPAN, list.length - from))
  for (let index = 0; index < cells.length; index++) cells[index] = entries.get(list[from + index]!, position)
  if (format instanceof ListFormat) warmed.sum = warmLists(cells as (ListCell | undefined)[], getArrayWarmer(label))
  else if (format instanceof MapFormat) warmed.sum = warmMaps(cells, getArrayWarmer(label))
  else if (format === timerFormat) warmed.sum = warmTimers(cells as (TimerCell | undefined)[])
  else if (warmObjects(cells) > 0) warmed.sum = prefetchStoredObjects(cells) ?? getArrayWarmer(label)(cells)
}

// Each loop below follows one more pointer than the loop before it. The shorter its body, the more misses overlap. The
// compiler cannot eliminate the conditions, and the CPU predicts them correctly.

function warmTimers(cells: readonly (TimerCell | undefined)[]): number {
  let sum = 0
  for (let index = 0; index < cells.length; index++) {
    const cell = cells[index]
    if (cell !== undefined && cell.isShared) sum++
  }
  for (let index = 0; index < cells.length; index++) {
    const cell = cells[index]
    if (cell !== undefined && cell.indexedTime + cell.first === -1) sum++
  }
  return sum
}

/** Overwrites `cells`. */
function warmMaps(cells: unknown[], warmArrays: Warmer): number {
  let sum = 0
  for (let index = 0; index < cells.length; index++) sum ^= (cells[index] as MapCell | undefined)?.size ?? 0
  for (let index = 0; index < cells.length; index++) cells[index] = (cells[index] as MapCell | undefined)?.slots
  return sum ^ warmObjects(cells) ^ warmArrays(cells)
}

/** Overwrites `cells`. */
function warmLists(cells: (ListCell | undefined)[], warmArrays: Warmer): number {
  let sum = 0
  let unpackedCount = 0
  for (let index = 0; index < cells.length; index++) {
    const cell = cells[index]
    if (cell === undefined) continue
    if (cell.layout === undefined) unpackedCount++
    else sum ^= cell.rowCount
  }
  for (let index = 0; index < cells.length; index++) {
    const cell = cells[index]
    if (cell?.layout !== undefined) sum ^= cell.numbers.length ^ cell.slots.length
  }
  for (let index = 0; index < cells.length; index++) {
    const cell = cells[index]
    if (cell?.layout !== undefined) sum ^= cell.wasAppended ? warmNextRow(cell) : warmRows(cell)
  }
  if (unpackedCount === 0) return sum
  const arrays = cells.map((cell) => (cell?.layout === undefined ? cell?.slots : undefined))
  return sum ^ warmObjects(arrays) ^ warmArrays(arrays)
}

function warmNextRow({ layout, rowCount, numbers, slots }: ListCell): number {
  const { numberCount, slotCount } = layout!
  if (numberCount > 0 && numbers[Math.min((rowCount + 1) * numberCount, numbers.length) - 1] === -1) return 1
  // An append to `slots` reads its capacity, which precedes its first element.
  return slotCount > 0 && (slots[0] === null || slots[slots.length - 1] === null) ? 1 : 0
}

function warmRows({ numbers, slots }: ListCell): number {
  let sum = numbers[0] === -1 || slots[0] === null ? 1 : 0
  for (let offset = 1; offset <= Math.min(numbers.length, MAX_WARMED_ROW_ELEMENTS); offset += ELEMENTS_PER_LINE)
    if (numbers[numbers.length - offset] === -1) sum++
  for (let offset = 1; offset <= Math.min(slots.length, MAX_WARMED_ROW_ELEMENTS); offset += ELEMENTS_PER_LINE)
    if (slots[slots.length - offset] === null) sum++
  return sum
}

/**
 * Returns the function that prefetches four elements of each of the arrays of one column. Each column has
 * code of its own, since V8 converts an array of doubles to boxed numbers where it has seen other arrays. `at` does not,
 * but is so slow that no cache misses overlap.
 */
function getArrayWarmer(columnLabel: string): Warmer {
  return arrayWarmers.getOrInsertComputed(columnLabel, () =>
    evaluateGeneratedCode(`return function warmArrays${arrayWarmers.size}(cells) {
      let sum = 0
      for (let index = 0; index < cells.length; index++) {
        const array = cells[index]
        if (!Array.isArray(array) || array.length === 0) continue
        const last = array.length - 1
        const step = last < ${MAX_WARMED_LENGTH} ? (last / 3) | 0 : ${ELEMENTS_PER_LINE / 2}
        if (array[0] === -1 || array[step] === -1 || array[2 * step] === -1 || array[last] === -1) sum++
      }
      return sum
    }`),
  )
}

function warmObjects(values: readonly unknown[]): number {
  let count = 0
  for (let index = 0; index < values.length; index++) if (typeof values[index] === 'object') count++
  return count
}
