import * as fc from 'fast-check'
import { calendar, session, sliding, tumbling, type DataStream, type IntervalJoinType } from 'millrace'

export interface Event {
  key: number
  ts: number
  value: number
}

/** A node of a dataflow. Its inputs are indexes of earlier nodes; the sources come first. */
export type Operation =
  | { kind: 'union'; left: number; right: number }
  | { kind: 'join'; left: number; right: number; lowerBound: number; upperBound: number; type: IntervalJoinType }
  | { kind: 'grid'; left: number; slide: number; size: number; allowedLateness: number }
  | { kind: 'calendar'; left: number; allowedLateness: number }
  /** Moves each record by `shiftMs` in event time. */
  | { kind: 'assign'; left: number; shiftMs: number }
  | { kind: 'session'; left: number; gap: number; allowedLateness: number }

export const KEY_COUNT = 3
/** Midnight in this time zone is 20 s after the clock of a `SimulatedRun` starts. */
const TIME_ZONE = '-03:47'
const DAY_MS = 86_400_000
const MIDNIGHT_OFFSET_MS = (3 * 60 + 47) * 60_000

/** `kinds` selects the kinds of operation. Default: all. */
export function arbitraryOperations(sourceCount: number, kinds?: Operation['kind'][]): fc.Arbitrary<Operation[]> {
  const [left, right, allowedLateness] = [fc.nat(99), fc.nat(99), fc.constantFrom(0, 0, 3000)]
  const slide = fc.constantFrom(1000, 4000)
  const operation = fc
    .oneof(
      fc.record({ kind: fc.constant('union' as const), left, right }),
      fc.record({
        kind: fc.constant('join' as const),
        left,
        right,
        lowerBound: fc.constantFrom(-2000, 0),
        upperBound: fc.constantFrom(0, 1500),
        type: fc.constantFrom(...(['inner', 'left', 'outer'] as const)),
      }),
      fc
        .record({ kind: fc.constant('grid' as const), left, slide, overlap: fc.constantFrom(1, 1, 3), allowedLateness })
        .map(({ overlap, ...grid }) => ({ ...grid, size: grid.slide * overlap })),
      fc.record({ kind: fc.constant('session' as const), left, gap: fc.constantFrom(700, 3000), allowedLateness }),
      fc.record({ kind: fc.constant('calendar' as const), left, allowedLateness }),
      fc.record({ kind: fc.constant('assign' as const), left, shiftMs: fc.constantFrom(-50_000, 0, 9000) }),
    )
    .filter(({ kind }) => kinds?.includes(kind) ?? true)
  return fc.array(fc.noBias(operation), { minLength: 2, maxLength: 5 }).map((operations) =>
    operations.map((each, index) => ({
      ...each,
      left: each.left % (sourceCount + index),
      ...('right' in each && { right: each.right % (sourceCount + index) }),
    })),
  )
}

const toResult = (key: number, end: number, value: number): Event => ({
  key: (key + value) % KEY_COUNT,
  ts: end - 1,
  value,
})
const toPair = (left: Event | undefined, right: Event | undefined): Event => ({
  key: (left ?? right)!.key,
  ts: Math.max(left?.ts ?? 0, right?.ts ?? 0),
  value: ((left?.value ?? 7) * 31 + (right?.value ?? 11)) % 1009,
})

const shiftEvent = (event: Event, shiftMs: number): Event => ({ ...event, ts: event.ts + shiftMs })

/** Returns the output of each operation. */
export function applyToStreams(operations: Operation[], sources: DataStream<Event>[]): DataStream<Event>[] {
  const streams = [...sources]
  for (const [index, operation] of operations.entries()) {
    streams.push(addOperation(operation, streams, `operation-${index}`))
  }
  return streams.slice(sources.length)
}

function addOperation(operation: Operation, streams: DataStream<Event>[], id: string): DataStream<Event> {
  const left = streams[operation.left]!
  if (operation.kind === 'union') return left.union(streams[operation.right]!)
  if (operation.kind === 'assign') {
    return left.map((event) => shiftEvent(event, operation.shiftMs)).assignTimestamps(id, { timestamp: ({ ts }) => ts })
  }
  const keyed = left.keyBy(({ key }) => key)
  if (operation.kind === 'join') {
    const { lowerBound, upperBound, type } = operation
    const right = streams[operation.right]!.keyBy(({ key }) => key)
    return keyed.intervalJoin(id, right, { lowerBound, upperBound, type }, toPair)
  }
  const grid = ({ size, slide }: { size: number; slide: number }) =>
    size === slide ? tumbling(size) : sliding(size, slide)
  const assigner =
    operation.kind === 'calendar'
      ? calendar('day', { timeZone: TIME_ZONE })
      : operation.kind === 'grid'
        ? grid(operation)
        : session(operation.gap)
  return keyed
    .window(assigner, { allowedLateness: operation.allowedLateness, emitEvery: operation.allowedLateness || undefined })
    .aggregate(id, {
      createAccumulator: () => 0,
      add: ({ value }, sum) => sum + value,
      merge: (a, b) => a + b,
      getResult: (sum) => sum,
    })
    .filter(({ isFinal }) => isFinal !== false)
    .map(({ key, end, value }) => toResult(key, end, value))
}

/** A nested-loop interval join. */
export function joinArrays<T extends { key: unknown; ts: number }>(
  lefts: T[],
  rights: T[],
  { lowerBound, upperBound, type }: { lowerBound: number; upperBound: number; type: IntervalJoinType },
): [T | undefined, T | undefined][] {
  const isMatch = (left: T, { key, ts }: T) =>
    key === left.key && ts >= left.ts + lowerBound && ts <= left.ts + upperBound
  const pairs: [T | undefined, T | undefined][] = []
  for (const left of lefts) {
    const matches = rights.filter((right) => isMatch(left, right))
    for (const right of matches.length === 0 && type !== 'inner' ? [undefined] : matches) pairs.push([left, right])
  }
  for (const right of type === 'outer' ? rights : []) {
    if (!lefts.some((left) => isMatch(left, right))) pairs.push([undefined, right])
  }
  return pairs
}

/** The plain offline computation. */
export function applyToArrays(operation: Operation, inputs: Event[][]): Event[] {
  const events = inputs[operation.left]!
  if (operation.kind === 'union') return [...events, ...inputs[operation.right]!]
  if (operation.kind === 'assign') return events.map((event) => shiftEvent(event, operation.shiftMs))
  if (operation.kind === 'join') {
    return joinArrays(events, inputs[operation.right]!, operation).map((pair) => toPair(...pair))
  }
  return [...Map.groupBy(events, ({ key }) => key)].flatMap(([key, keyEvents]) => {
    const sumByEnd = new Map<number, number>()
    let sessionEnd = -Infinity
    for (const { ts, value } of keyEvents.toSorted((a, b) => a.ts - b.ts)) {
      if (operation.kind === 'calendar') {
        const end = ts - ((ts - MIDNIGHT_OFFSET_MS) % DAY_MS) + DAY_MS
        sumByEnd.set(end, (sumByEnd.get(end) ?? 0) + value)
        continue
      }
      if (operation.kind === 'grid') {
        const { size, slide } = operation
        for (let end = ts - (ts % slide) + size; end > ts; end -= slide)
          sumByEnd.set(end, (sumByEnd.get(end) ?? 0) + value)
        continue
      }
      const earlier = ts <= sessionEnd ? sumByEnd.get(sessionEnd)! : 0
      if (ts <= sessionEnd) sumByEnd.delete(sessionEnd)
      sessionEnd = ts + operation.gap
      sumByEnd.set(sessionEnd, earlier + value)
    }
    return [...sumByEnd].map(([end, sum]) => toResult(key, end, sum))
  })
}

/** The watermark that follows an operation, given those of its inputs. */
export function applyToWatermarks(operation: Operation, watermarks: number[], inputs: Event[][]): number {
  const left = watermarks[operation.left]!
  if ('allowedLateness' in operation) return left - operation.allowedLateness
  if (operation.kind === 'assign') {
    // A record raises the watermark once the input's has passed the second of its former timestamp.
    const passed = inputs[operation.left]!.filter(({ ts }) => ts + 1000 <= left)
    return Math.max(...passed.map(({ ts }) => ts)) + operation.shiftMs - 1
  }
  const watermark = Math.min(left, watermarks[operation.right]!)
  if (operation.kind === 'union') return watermark
  const { type, lowerBound, upperBound } = operation
  return watermark - 1 - { inner: 0, left: upperBound, outer: Math.max(upperBound, -lowerBound) }[type]
}
