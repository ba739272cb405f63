import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { countWindow, defineJob, json, session, sliding, tumbling, type KeyedStream } from 'millrace'
import { kafkaSource } from 'millrace/kafka'
import { createTestDriver } from '../test-support/drive.ts'
import { createRange } from '../test-support/live-run.ts'

interface Event {
  id: number
  time: number
  /** The call of a user function for this record, counted from 1, that throws. */
  failingCall?: number
}

/** Throws at a chosen call among those that a record causes. Timers, and a rollback's own calls, never throw. */
class FaultInjector {
  readonly failedIds = new Set<number>()
  private current: Event | undefined
  private callCount = 0

  /** Call first in a function that gets the record. */
  enter(event: Event): void {
    if (this.failedIds.has(event.id) || event.id < (this.current?.id ?? 0)) return
    if (event.id !== this.current?.id) this.callCount = 0
    this.current = event
  }

  countCall(): void {
    if (++this.callCount !== this.current?.failingCall) return
    this.failedIds.add(this.current.id)
    throw new Error('poison')
  }

  /** Call once a record has been processed. */
  leave(): void {
    this.callCount = Infinity
  }
}

type Build = (events: KeyedStream<string, Event>, faults: FaultInjector) => any

/** The padding makes an accumulator too large to copy for each record. */
function createAggregate(faults: FaultInjector, { merges = true, padding = '' } = {}) {
  const merge = (a, b) => (a.ids.push(...b.ids.splice(0)), faults.countCall(), a)
  return {
    createAccumulator: () => ({ ids: [] as number[], padding }),
    add: (event: Event, accumulator) => (
      faults.enter(event),
      accumulator.ids.push(event.id),
      faults.countCall(),
      accumulator
    ),
    getResult: ({ ids }) => (faults.countCall(), ids.join()),
    ...(merges && { merge }),
  }
}

const LATE = { allowedLateness: 60, lateData: 'drop' } as const
const LARGE = { padding: 'x'.repeat(1000) }

test.each<[string, Build]>([
  [
    'a tumbling window',
    (events, faults) => events.window(tumbling(40), LATE).aggregate('op', createAggregate(faults, LARGE)),
  ],
  [
    'sliding windows',
    (events, faults) => events.window(sliding(40, 2), LATE).aggregate('op', createAggregate(faults, { merges: false })),
  ],
  [
    'sliding windows on slices',
    (events, faults) => events.window(sliding(40, 2), LATE).aggregate('op', createAggregate(faults)),
  ],
  [
    'session windows',
    (events, faults) => events.window(session(3), LATE).aggregate('op', createAggregate(faults, LARGE)),
  ],
  ['a count window', (events, faults) => events.window(countWindow(40, 1)).aggregate('op', createAggregate(faults))],
  [
    'an outer interval join',
    (events, faults) =>
      events
        .filter(({ id }) => id % 2 === 0)
        .keyBy(() => 'all')
        .intervalJoin(
          'op',
          events.filter(({ id }) => id % 2 === 1).keyBy(() => 'all'),
          { lowerBound: -3, upperBound: 3, type: 'outer', lateData: 'drop' },
          (left, right) => {
            if (left && right) faults.enter(left.id > right.id ? left : right)
            if (left && right) faults.countCall()
            return [left?.id, right?.id]
          },
        ),
  ],
])('a record that throws in %s has no effect on its results', async (_, build) => {
  async function computeResults(events: Event[], faults: FaultInjector) {
    const job = defineJob(
      'rollback',
      (env) => {
        const source = kafkaSource({ topic: 'in', format: json<Event>(), deadLetterTopic: 'dead' })
        const input = env.fromSource('in', source, { timestamp: ({ time }) => time, maxOutOfOrderness: 10 })
        // An event with a negative id only advances the watermark.
        build(
          input.filter(({ id }) => id >= 0).keyBy(() => 'all'),
          faults,
        ).print('out')
      },
      { onError: 'dead-letter' },
    )
    const driver = await createTestDriver(job)
    for (const event of events) {
      await driver.send('in', { ...event, id: -1 })
      await driver.send('in', event)
      faults.leave()
      if (event.id % 25 === 0) await driver.checkpoint()
    }
    await driver.checkpoint()
    await driver.restart()
    await driver.finish()
    return { output: driver.output('out'), letters: driver.getDeadLetters<Event>().map(({ value }) => value.id) }
  }

  const choices = fc.array(fc.tuple(fc.integer({ min: -25, max: 0 }), fc.integer({ min: 1, max: 8 })), {
    minLength: 100,
    maxLength: 100,
  })
  const property = fc.asyncProperty(choices, async (drawn) => {
    const events = createRange(drawn.length).map((id) => {
      const [delay, call] = drawn[id]!
      return { id, time: 1000 + 2 * id + delay, failingCall: call <= 3 ? call : undefined }
    })
    const faults = new FaultInjector()
    const actual = await computeResults(events, faults)
    const goodEvents = events.map(({ id, time }) => ({ id: faults.failedIds.has(id) ? -1 : id, time }))
    expect(faults.failedIds.size).toBeGreaterThan(0)
    expect(actual).toEqual({
      ...(await computeResults(goodEvents, new FaultInjector())),
      letters: [...faults.failedIds],
    })
  })
  await fc.assert(property, { seed: 17, numRuns: Number(process.env['MODEL_RUNS'] ?? 2), endOnFailure: true })
})
