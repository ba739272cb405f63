import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { Simulation } from './test-support/simulation.ts'

const MODES = [false, true]
const TAKEOVERS = MODES.flatMap((before) => MODES.flatMap((first) => MODES.map((second) => [before, first, second])))

describe.each(TAKEOVERS)('with a commit log: earlier %s, first process %s, second %s', (before, first, second) => {
  /** Calls `scenario` with the first process halted at each of its steps in turn. */
  async function runAtEveryStep(scenario) {
    for (let steps = 0, isDone = false; !isDone; steps++) {
      const simulation = new Simulation()
      await simulation.start(before, 1).advance(Infinity)
      const halted = simulation.start(first, 2)
      await halted.advance(steps)
      isDone = halted.isDone
      await scenario(simulation, halted)
    }
  }

  test('a crash at any step loses and repeats nothing', () => runAtEveryStep((simulation) => simulation.verify(second)))

  test('a process that is paused at any step and resumed after its successor starts corrupts nothing', () =>
    runAtEveryStep(async (simulation, zombie) => {
      const successor = simulation.start(second, 2)
      await successor.advance(Infinity)
      expect(successor).toMatchObject({ isDone: true, error: undefined })
      await zombie.advance(Infinity)
      expect(zombie.isDone).toBe(true)
      await simulation.verify(first)
    }))
})

test('any interleaving of starts, pauses, lost replies and store losses keeps one history', async () => {
  const which = fc.nat(2)
  const event = fc.oneof(
    { weight: 2, arbitrary: fc.record({ start: fc.boolean(), barriers: fc.integer({ min: 1, max: 25 }) }) },
    { weight: 12, arbitrary: fc.record({ advance: which, steps: fc.oneof(fc.nat(12), fc.nat(200)) }) },
    fc.record({ loseReply: which }),
    fc.constantFrom({ flush: true }, { replicate: true }, { failOver: true }),
  )
  await fc.assert(
    fc.asyncProperty(fc.array(event, { maxLength: 60, size: 'max' }), fc.boolean(), async (events, hasLog) => {
      const simulation = new Simulation()
      const recent = (back) => simulation.processes.at(-1 - back)
      let standby = new Map()
      for (const next of events) {
        if ('start' in next) simulation.start(next.start, next.barriers)
        if ('advance' in next) await recent(next.advance)?.advance(next.steps)
        if ('loseReply' in next) recent(next.loseReply)?.loseNextCommitReply()
        if ('flush' in next) simulation.store.groups.clear()
        if ('replicate' in next) standby = structuredClone(simulation.store.groups)
        if ('failOver' in next) simulation.store.groups = structuredClone(standby)
      }
      for (const process of simulation.processes) await process.advance(Infinity)
      await simulation.verify(hasLog)
    }),
    { seed: 20, numRuns: 60 },
  )
})
