import { expect, test } from '@jest/globals'
import { answer, CASES, createDescriptors } from '../test-support/flink-vectors.ts'
import { KeyedHarness, MODES } from '../test-support/keyed-harness.ts'

test.each(MODES)(
  'returns the same results as Flink on %s, with checkpoints and rescales between steps',
  async (_, cacheBytes) => {
    expect(CASES).toHaveLength(30)
    for (const { seed, ttl, steps } of CASES) {
      const harness = await KeyedHarness.start(createDescriptors(ttl), cacheBytes)
      const answers = []
      for (const [index, step] of steps.entries()) {
        await harness.advance(step.now - harness.now)
        answers.push(await harness.at(step.key, (state) => answer(step, state)))
        if ((index + seed) % 7 === 0) harness.snapshot()
        if ((index + seed) % 35 === 0) await harness.restart({ parallelism: 1 + (index % 3) })
      }
      expect(answers).toEqual(steps)
    }
  },
)
