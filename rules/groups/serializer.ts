// The stored format of a key's state, as numbers. A change needs a new `version` of the evaluator's state `groups`.

import {
  createGroup,
  ENTRY_LENGTH,
  getQueueLength,
  LAST_MARGIN,
  LAST_TIME,
  MARGIN,
  prefetchNumbers,
  QUEUE_START,
  SINCE,
  STATUS,
  TIME,
  VALUE,
  WAKE_TIME,
  WINDOW_COUNT,
  WINDOW_END,
  WINDOW_SPLIT,
  WINDOW_START,
  WINDOW_TOTAL,
  type Group,
} from './group.ts'
import { toKeyState, toStoredKeyState, type StoredKeyState } from './key-state.ts'
import { NumberReader, NumberWriter } from './number-codec.ts'
import { SLICE_LENGTH } from './sliding-window.ts'

const STORED_FIELDS = [
  STATUS,
  WAKE_TIME,
  MARGIN,
  LAST_MARGIN,
  LAST_TIME,
  SINCE,
  VALUE,
  TIME,
  WINDOW_COUNT,
  WINDOW_TOTAL,
]
/** A window that is read from a store can take this many slices before it needs a larger array. */
const SPARE_SLICE_COUNT = 4

const writer = new NumberWriter()

/** It omits unused capacity, and most numbers take two bytes, since every checkpoint rewrites each busy key. */
export const keyStateSerializer = {
  serialize(stored: StoredKeyState): Uint8Array {
    const { timer, groups } = toKeyState(stored)
    writer.write(timer)
    writer.write(groups.length)
    for (const group of groups) writeGroup(group)
    return writer.takeBytes()
  },

  deserialize(bytes: Uint8Array): StoredKeyState {
    const reader = new NumberReader(bytes)
    const timer = reader.read()
    const groups: Group[] = []
    for (let count = reader.read(); count > 0; count--) groups.push(readGroup(reader))
    return toStoredKeyState({ timer, groups })!
  },
}

function writeGroup({ id, numbers, overflow, partialMatches }: Group): void {
  prefetchNumbers(numbers)
  writer.write(id)
  writer.write(getQueueLength(numbers))
  writer.write(numbers[WINDOW_END]! - numbers[WINDOW_START]!)
  writer.write(numbers[WINDOW_SPLIT]! - numbers[WINDOW_START]!)
  for (const field of STORED_FIELDS) writer.write(numbers[field]!)
  writer.writeRows(numbers, numbers[QUEUE_START]!, numbers.length, ENTRY_LENGTH)
  writer.writeRows(numbers, numbers[WINDOW_START]!, numbers[WINDOW_END]!, SLICE_LENGTH)
  // An ordinal is at least 1, so 0 stands for none.
  writer.write(overflow?.ordinal ?? 0)
  if (overflow) [overflow.heap, overflow.pages?.flat() ?? []].forEach(writeNumbers)
  writer.write(partialMatches?.ordinal ?? 0)
  if (partialMatches) [partialMatches.matches, partialMatches.counts].forEach(writeNumbers)
}

function readGroup(reader: NumberReader): Group {
  const [id, queueLength, windowLength, splitOffset] = [reader.read(), reader.read(), reader.read(), reader.read()]
  const group = createGroup(id, windowLength && windowLength + SPARE_SLICE_COUNT * SLICE_LENGTH, queueLength)
  const { numbers } = group
  for (const field of STORED_FIELDS) numbers[field] = reader.read()
  numbers[WINDOW_END]! += windowLength
  numbers[WINDOW_SPLIT]! += splitOffset
  reader.readRows(numbers, numbers[QUEUE_START]!, numbers.length, ENTRY_LENGTH)
  reader.readRows(numbers, numbers[WINDOW_START]!, numbers[WINDOW_END]!, SLICE_LENGTH)
  let ordinal = reader.read()
  if (ordinal > 0) group.overflow = { heap: readNumbers(reader), ordinal, pages: readPages(reader) }
  ordinal = reader.read()
  if (ordinal > 0) group.partialMatches = { matches: readNumbers(reader), counts: readNumbers(reader), ordinal }
  return group
}

function writeNumbers(numbers: readonly number[]): void {
  writer.write(numbers.length)
  for (const number of numbers) writer.write(number)
}

function readNumbers(reader: NumberReader): number[] {
  const numbers: number[] = []
  for (let count = reader.read(); count > 0; count--) numbers.push(reader.read())
  return numbers
}

function readPages(reader: NumberReader): [number, number][] | undefined {
  const pageCount = reader.read() / 2
  return pageCount === 0 ? undefined : Array.from({ length: pageCount }, () => [reader.read(), reader.read()])
}
