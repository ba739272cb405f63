import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { arbitraryScenario, checkScenario } from './test-support/scenarios.ts'

test('random rules agree with a brute-force model through rule changes, crashes and rescales', async () => {
  const outcomes = new Set()
  await fc.assert(
    fc.asyncProperty(arbitraryScenario, async (scenario) => {
      for (const { status, reason } of await checkScenario(scenario)) outcomes.add(reason ?? status)
    }),
    { seed: 14, numRuns: Number(process.env.RULE_SCENARIO_COUNT ?? 80) },
  )
  expect(outcomes).toEqual(new Set(['firing', 'resolved', 'overridden', 'rule-changed', 'rule-deleted']))
})
