import { expect, test } from '@jest/globals'
import type { CliProcess } from '../support/index.ts'
import { ClusterFixture, stopAll } from './test-support/fixture.ts'

test('a restart of one process and a reconfiguration of a cluster balance partitions by rate', async () => {
  const fixture = await ClusterFixture.create()
  /** Returns the partitions of each subtask, after `process` has read the new readings and stopped. */
  async function runWith(process: CliProcess, perSensor: number, getPartition: (sensor: number) => number) {
    await fixture.send(perSensor, 'in', getPartition)
    await fixture.expectEachOnce()
    await stopAll(process)
    const { partitions } = JSON.parse(await fixture.tool('inspect', fixture.name, '--json')) as {
      partitions: { step: string; subtask: number; partition: number }[]
    }
    const splits = partitions.filter(({ step }) => step === 'readings')
    const groups = Map.groupBy(splits, ({ subtask }) => subtask).values()
    return Array.from(groups, (group) =>
      group
        .map(({ partition }) => partition)
        .sort((a, b) => a - b)
        .join(),
    ).sort((a, b) => a.localeCompare(b))
  }
  const toOuterPartitions = (sensor: number) => (sensor < 20 ? 0 : sensor < 38 ? 2 : 1)

  expect(await runWith(fixture.single({ parallelism: 2 }), 5, toOuterPartitions)).toEqual(['0,2', '1'])
  expect(await runWith(fixture.single({ parallelism: 2 }), 1, toOuterPartitions)).toEqual(['0', '1,2'])
  expect(await runWith(fixture.member({ parallelism: 3 }), 30, () => 1)).toEqual(['0', '1', '2'])
  expect(await runWith(fixture.member({ parallelism: 2 }), 1, () => 1)).toEqual(['0,2', '1'])
})
