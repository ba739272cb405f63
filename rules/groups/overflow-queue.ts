import type { MapState } from '../../core/spi/state.ts'
import type { Group } from './group.ts'

/** The offsets of an entry's fields in a heap or a page. */
const TIME = 0
const ORDINAL = 1
const INPUT = 2
const ENTRY_LENGTH = 3
const PAGE_LENGTH = 512 * ENTRY_LENGTH
/** Bounds the time of `visitOverflow`. */
const MAX_VISITED_LENGTH = 256 * ENTRY_LENGTH

/**
 * The inputs of a busy group's records that wait for the watermark, ordered by timestamp and then by arrival. It is never
 * empty. A checkpoint writes a changed group whole, so the later entries of a long queue move to pages, which are
 * written once.
 */
export interface OverflowQueue {
  /** A binary min-heap. */
  heap: number[]
  /** The number of entries added so far. */
  ordinal: number
  /** The time and ordinal of each page's first entry, the latest page first. */
  pages: [time: number, ordinal: number][] | undefined
}

/** The pages of the current key's queues. */
export type PageState = MapState<string, number[]>

/** Returns the earliest timestamp in `queue`. */
export function getFirstOverflowTime(queue: OverflowQueue): number {
  const time = queue.heap.length === 0 ? Infinity : queue.heap[TIME]!
  return queue.pages === undefined ? time : Math.min(time, queue.pages.at(-1)![TIME])
}

export function addToOverflow(group: Group, time: number, input: number, pageState: PageState): void {
  const queue = (group.overflow ??= { heap: [], ordinal: 0, pages: undefined })
  pushEntry(queue.heap, time, ++queue.ordinal, input)
  if (queue.heap.length >= 2 * PAGE_LENGTH) writePages(group, queue, pageState)
}

/**
 * Calls `visit` for the entries before the group's wake time, which `visit` may bring forward. Returns a time before
 * which it has omitted none.
 */
export function visitOverflow(group: Group, visit: (time: number, input: number) => void): number {
  const { heap, pages } = group.overflow!
  let endTime = pages === undefined ? Infinity : pages.at(-1)![TIME]
  // `end` is past the children of each visited entry. The other entries can only be later than one that is omitted.
  for (let offset = 0, end = ENTRY_LENGTH; offset < end && offset < heap.length; offset += ENTRY_LENGTH) {
    const time = heap[offset + TIME]!
    if (time >= group.wakeTime) continue
    if (offset >= MAX_VISITED_LENGTH) endTime = Math.min(endTime, time)
    else {
      visit(time, heap[offset + INPUT]!)
      end = 2 * offset + 3 * ENTRY_LENGTH
    }
  }
  return endTime
}

/** Removes the first entry of the group's overflow queue, and returns its input. */
export function takeFromOverflow(group: Group, pageState: PageState): number {
  const queue = group.overflow!
  if (queue.pages !== undefined) readFirstPages(group, queue, pageState)
  const input = popEntry(queue.heap)
  if (queue.heap.length === 0 && queue.pages === undefined) group.overflow = undefined
  return input
}

export function clearOverflow(group: Group, pageState: PageState): void {
  for (const [, ordinal] of group.overflow?.pages ?? []) pageState.remove(getPageKey(group, ordinal))
  group.overflow = undefined
}

function getPageKey({ id }: Group, ordinal: number): string {
  return `${id}/${ordinal}`
}

/** Keeps the earliest page of entries. A sorted array is a valid heap. */
function writePages(group: Group, queue: OverflowQueue, pageState: PageState): void {
  const { heap } = queue
  const sorted: number[] = []
  while (heap.length > 0) sorted.push(heap[TIME]!, heap[ORDINAL]!, popEntry(heap))
  queue.heap = sorted.slice(0, PAGE_LENGTH)
  const pages = (queue.pages ??= [])
  for (let start = PAGE_LENGTH; start < sorted.length; start += PAGE_LENGTH) {
    const [time, ordinal] = [sorted[start + TIME]!, sorted[start + ORDINAL]!]
    pageState.put(getPageKey(group, ordinal), sorted.slice(start, start + PAGE_LENGTH))
    const index = pages.findIndex((page) => isBefore(page[TIME], page[ORDINAL], time, ordinal))
    pages.splice(index < 0 ? pages.length : index, 0, [time, ordinal])
  }
}

/** Moves pages to the heap until that has the first entry of the queue. */
function readFirstPages(group: Group, queue: OverflowQueue, pageState: PageState): void {
  const { heap } = queue
  while (queue.pages !== undefined) {
    const [time, ordinal] = queue.pages.at(-1)!
    if (heap.length > 0 && isBefore(heap[TIME]!, heap[ORDINAL]!, time, ordinal)) return
    queue.pages.pop()
    if (queue.pages.length === 0) queue.pages = undefined
    const pageKey = getPageKey(group, ordinal)
    const page = pageState.get(pageKey)!
    pageState.remove(pageKey)
    for (let offset = 0; offset < page.length; offset += ENTRY_LENGTH)
      pushEntry(heap, page[offset + TIME]!, page[offset + ORDINAL]!, page[offset + INPUT]!)
  }
}

function isBefore(time: number, ordinal: number, otherTime: number, otherOrdinal: number): boolean {
  return time < otherTime || (time === otherTime && ordinal < otherOrdinal)
}

function setEntry(heap: number[], offset: number, time: number, ordinal: number, input: number): void {
  heap[offset + TIME] = time
  heap[offset + ORDINAL] = ordinal
  heap[offset + INPUT] = input
}

function pushEntry(heap: number[], time: number, ordinal: number, input: number): void {
  let offset = heap.length
  while (offset > 0) {
    const parent = ((offset / ENTRY_LENGTH - 1) >> 1) * ENTRY_LENGTH
    if (!isBefore(time, ordinal, heap[parent + TIME]!, heap[parent + ORDINAL]!)) break
    setEntry(heap, offset, heap[parent + TIME]!, heap[parent + ORDINAL]!, heap[parent + INPUT]!)
    offset = parent
  }
  setEntry(heap, offset, time, ordinal, input)
}

function popEntry(heap: number[]): number {
  const firstInput = heap[INPUT]!
  const input = heap.pop()!
  const ordinal = heap.pop()!
  const time = heap.pop()!
  if (heap.length === 0) return firstInput
  let offset = 0
  for (let child = ENTRY_LENGTH; child < heap.length; child = 2 * offset + ENTRY_LENGTH) {
    const right = child + ENTRY_LENGTH
    if (right < heap.length && isBefore(heap[right]!, heap[right + ORDINAL]!, heap[child]!, heap[child + ORDINAL]!))
      child = right
    if (isBefore(time, ordinal, heap[child + TIME]!, heap[child + ORDINAL]!)) break
    setEntry(heap, offset, heap[child + TIME]!, heap[child + ORDINAL]!, heap[child + INPUT]!)
    offset = child
  }
  setEntry(heap, offset, time, ordinal, input)
  return firstInput
}
