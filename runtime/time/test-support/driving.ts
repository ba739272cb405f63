import * as fc from 'fast-check'
import type { Job } from 'millrace'
import type { TestDriverOptions } from 'millrace/testing'
import { createTestDriver } from '../../test-support/drive.ts'

export function createWarningLogger() {
  const warnings: string[] = []
  return {
    warnings,
    debug() {},
    info() {},
    error() {},
    warn: (_: object, message: string) => void warnings.push(message),
  }
}

export function toMultiset(values: readonly unknown[]): string[] {
  return values.map((value) => JSON.stringify(value)).toSorted()
}

/** What happens before the input at `at`, besides the end of a batch. */
export interface Disturbance {
  at: number
  checkpoint: boolean
  restartAt: number | undefined
}

export function arbitraryDisturbances(inputs: number): fc.Arbitrary<Disturbance[]> {
  const disturbance = fc.record({
    at: fc.noBias(fc.nat(inputs)),
    checkpoint: fc.boolean(),
    restartAt: fc.noBias(fc.constantFrom(undefined, undefined, undefined, undefined, 1, 2, 3)),
  })
  return fc.array(disturbance, { minLength: 4, maxLength: 10 })
}

/** Sends each value to its source and ends the input. Returns the output by sink. */
export async function runDisturbed(
  job: Job,
  inputs: readonly (readonly [source: string, value: unknown])[],
  plan: readonly Disturbance[],
  options?: TestDriverOptions,
): Promise<(sinkId: string) => unknown[]> {
  const driver = await createTestDriver(job, options)
  let batch: unknown[] = []
  for (const [index, [sourceId, value]] of inputs.entries()) {
    batch.push(value)
    const due = plan.filter(({ at }) => at === index + 1)
    if (due.length === 0 && inputs[index + 1]?.[0] === sourceId) continue
    await driver.send(sourceId, ...batch)
    batch = []
    for (const { checkpoint, restartAt } of due) {
      if (checkpoint) await driver.checkpoint()
      if (restartAt) await driver.restart({ parallelism: restartAt })
    }
  }
  await driver.finish()
  return (sinkId) => driver.output(sinkId)
}
