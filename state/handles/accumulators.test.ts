import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { aggregatingState, defineJob, reducingState, session, sliding, tumbling } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../../runtime/test-support/drive.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import { copyGraph, decodeValue, encodeValue, ValueEncoder } from '../codec/index.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'

/** `current` is also the last element of `trips`, and a key of `stops`. */
const aggregate = {
  createAccumulator: () => ({ trips: [], current: null, stops: new Map() }),
  add({ startsTrip }, accumulator) {
    if (startsTrip || !accumulator.current) accumulator.trips.push((accumulator.current = { distance: 0 }))
    accumulator.current.distance += 10
    accumulator.stops.set(accumulator.current, (accumulator.stops.get(accumulator.current) ?? 0) + 1)
    return accumulator
  },
  getResult: ({ trips, stops }) => trips.map((trip) => [trip.distance, stops.get(trip)]),
}
const RECORDS = [true, false, true, false, false].map((startsTrip, time) => ({ startsTrip, time }))
const EXPECTED = [
  [20, 2],
  [30, 3],
]

function encodeGraph(value) {
  const encoder = new ValueEncoder(new ByteWriter())
  encoder.writeGraph(value)
  return encoder.out.view()
}

/** For each path through `value`, the number of the object there. */
function listIdentities(value, numbers = new Map()) {
  if (typeof value !== 'object' || value === null) return []
  if (numbers.has(value)) return [numbers.get(value)]
  numbers.set(value, numbers.size)
  const children = value instanceof Map || value instanceof Set ? [...value.entries()].flat() : Object.values(value)
  return [numbers.get(value), ...children.flatMap((child) => listIdentities(child, numbers))]
}

test('encoding and copying preserve the shared references of any acyclic graph', async () => {
  const containers = [
    (children) => children,
    (children) => ({ ...children }),
    (children) => new Set(children),
    (children) => new Map(children.map((child) => [child, children[0]])),
    () => new Date(5),
    () => Uint16Array.of(1),
  ]
  const node = fc.tuple(fc.constantFrom(...containers), fc.array(fc.nat(), { maxLength: 3 }))
  await fc.assert(
    fc.property(fc.array(node, { maxLength: 40, size: 'max' }), (nodes) => {
      const graph: unknown[] = [null, 'text', 1n]
      for (const [create, picks] of nodes) graph.push(create(picks.map((pick) => graph[pick % graph.length])))
      for (const copy of [copyGraph(graph), decodeValue(encodeGraph(graph))]) {
        expect(listIdentities(copy)).toEqual(listIdentities(graph))
        expect(encodeGraph(copy)).toEqual(encodeGraph(graph))
      }
    }),
    { seed: 5 },
  )
})

test('typed arrays that overlap still do after encoding and copying, and bytes out of view are left out', () => {
  const samples = Uint16Array.of(1, 2, 3, 4)
  const bytes = Buffer.from('secret text')
  const value = {
    recent: samples.subarray(2),
    nested: new Map([['all', samples]]),
    view: new DataView(samples.buffer),
    buffer: samples.buffer,
    text: [bytes.subarray(7), bytes.subarray(9)],
  }
  expect(encodeGraph(value).includes('secret')).toBe(false)
  for (const copy of [copyGraph(value), decodeValue(encodeGraph(value))] as any[]) {
    copy.recent[1] = 9
    copy.text[0].write('mile')
    expect([[...copy.nested.get('all')], copy.view.getUint16(6, true)]).toEqual([[1, 2, 3, 9], 9])
    expect(copy.buffer).toBe(copy.recent.buffer)
    expect(copy.text[1].toString()).toBe('le')
  }
  expect(samples[3]).toBe(4)
})

test('a value with no shared reference is encoded as a tree, and a cycle is rejected', () => {
  const tree: any = { list: [{ n: 1 }, { n: 1 }] }
  expect(encodeGraph(tree)).toEqual(encodeValue(tree))
  tree.list.push(tree)
  for (const use of [encodeGraph, copyGraph]) expect(() => use(tree)).toThrow('refers to an object that contains it')
})

describe.each(MODES)('on %s', (_, cacheBytes) => {
  const reduce = (previous, next) => aggregate.add(next, previous)
  const descriptors = (options = {}) => ({
    inPlace: aggregatingState(aggregate, options),
    copying: aggregatingState({ ...aggregate, add: (record, old) => aggregate.add(record, { ...old }) }, options),
    reducing: reducingState(reduce, options),
  })

  test.each([
    ['no checkpoint', async () => {}],
    ['checkpoints', async (harness) => harness.checkpoint()],
    ['restarts', (harness) => harness.checkpoint() && harness.restart()],
    [
      'migrations',
      (harness, index) =>
        harness.checkpoint() &&
        harness.restart({ descriptors: descriptors({ version: index + 2, migrate: (old) => old, ttl: '1h' }) }),
    ],
  ])('an accumulator that holds one object twice gives the same result with %s', async (_, interrupt) => {
    const harness = await KeyedHarness.start(descriptors(), cacheBytes)
    await harness.at('k', ({ reducing }) => reducing.add(aggregate.createAccumulator()))
    for (const [index, record] of RECORDS.entries()) {
      await harness.at('k', (handles) => Object.values<any>(handles).forEach((handle) => handle.add(record)))
      await interrupt(harness, index)
    }
    const results = await harness.at('k', ({ inPlace, copying, reducing }) => [
      inPlace.get(),
      copying.get(),
      aggregate.getResult(reducing.get()),
    ])
    expect(results).toEqual(range(3).map(() => EXPECTED))
  })
})

test.each([
  ['tumbling', tumbling('1h'), undefined],
  ['sliding', sliding('1h', '30m'), (earlier) => earlier],
  ['session', session('1h'), (earlier) => earlier],
])('the accumulator of a %s window keeps its shared references across restarts', async (_, assigner, merge) => {
  const job = defineJob('trips', (env) => {
    env
      .fromSource('in', iterableSource<any>([]), { timestamp: ({ time }) => time })
      .keyBy(() => 'car')
      .window(assigner)
      .aggregate('trips', { ...aggregate, merge })
      .print('out')
  })
  const driver = await createTestDriver(job)
  for (const record of RECORDS) {
    await driver.send('in', record)
    await driver.checkpoint()
    await driver.restart()
  }
  await driver.finish()
  expect(driver.output('out').at(-1)).toMatchObject({ value: EXPECTED })
})
