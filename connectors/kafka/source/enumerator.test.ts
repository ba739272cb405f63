import { test } from '@jest/globals'
import * as fc from 'fast-check'
import { getSplitOwner } from './enumerator.ts'

const count = fc.integer({ min: 1, max: 24 })

function measureImbalance(
  subscription: string[] | RegExp,
  topics: string[],
  partitions: number,
  parallelism: number,
): number {
  const loads = Array(parallelism).fill(0)
  for (const topic of topics) {
    for (let partition = 0; partition < partitions; partition++)
      loads[getSplitOwner(subscription, topic, partition, parallelism)]++
  }
  return Math.max(...loads) - Math.min(...loads)
}

test('the partitions of a topic, and of listed topics of one size, are spread evenly', async () => {
  await fc.assert(
    fc.property(count, count, count, (topicCount, partitions, parallelism) => {
      const topics = Array.from({ length: topicCount }, (_, index) => `topic-${index}`)
      return (
        measureImbalance(topics, topics, partitions, parallelism) <= 1 &&
        measureImbalance(/./, topics.slice(-1), partitions, parallelism) <= 1
      )
    }),
    { seed: 1, numRuns: 500 },
  )
})
