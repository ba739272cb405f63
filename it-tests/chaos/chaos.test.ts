import { afterAll, beforeAll, expect, jest, test } from '@jest/globals'
import { killJobs } from '../support/index.ts'
import { Broker } from './broker.ts'
import { runTrial, type TrialOptions } from './trial.ts'

// Longer than a trial waits for a stuck job, so that the trial reports it and keeps its logs.
jest.setTimeout(300_000)

const timeout = 4000

let broker: Broker
beforeAll(async () => void (broker = await Broker.start()))
afterAll(async () => {
  await killJobs()
  await broker.kafka.stop()
})

test.concurrent.each<Omit<TrialOptions, 'timeout'>>([
  {
    seed: 2,
    mode: 'single',
    isStateOnly: true,
    checkpoints: 'kafka',
    postgres: true,
    faults: [
      'kill',
      'Redis flush',
      'lose commit replies',
      'freeze and replace',
      'lose replies',
      'PostgreSQL restart',
      'rescale',
    ],
  },
  { seed: 1, mode: 'cluster', isStateOnly: true, faults: ['join', 'kill', 'cut connections', 'freeze'] },
  { seed: 5, mode: 'single', faults: ['clock step', 'upstream transaction', 'quota', 'unreachable broker'] },
])('faults leave nothing lost, repeated or out of order with seed $seed in $mode mode', async (options) => {
  const { injected, violations, failure, evidence } = await runTrial(broker, { ...options, timeout })
  expect({ violations: violations.slice(0, 5), failure, evidence }).toEqual({ violations: [] })
  expect(injected).toEqual(options.faults)
})

test.concurrent.each([
  ['transaction', 'kill'],
  ['fencing', 'second copy'],
] as const)('the checker finds duplicates when %s is broken', async (defect, fault) => {
  const found = new Set<string>()
  // A fault may occur at a moment when the defect does no harm.
  for (const seed of [1, 5, 9, 13]) {
    const options = { seed, faults: [fault, fault], defect, timeout, isStateOnly: true }
    const { violations } = await runTrial(broker, { ...options, mode: 'single' })
    for (const { kind } of violations) found.add(kind)
    if (found.has('duplicate')) break
  }
  expect(found).toContain('duplicate')
})
