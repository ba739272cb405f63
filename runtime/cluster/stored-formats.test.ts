import { fileURLToPath } from 'node:url'
import { expect, test } from '@jest/globals'
import { openStorage } from '../../state/storage/directory.ts'
import { listRepartitionTopics } from './dataflow.ts'
import { Generations, getTaskName, type ClusterGeneration } from './generations.ts'
import { decodeMessage } from './message.ts'

test("a generation's record in format 1 names its directories, repartition topics and transactions", async () => {
  const path = fileURLToPath(new URL('../../state/checkpoint-store/fixtures/format-1/cluster', import.meta.url))
  const generations = new Generations({ storage: openStorage({ path }), location: 'job' })
  const newest = (await generations.readNewest()) as ClusterGeneration
  expect(newest).toMatchObject({ record: 1, phase: 'open', lineage: { id: '4e5f6a7b' }, dataflow: { parallelism: 2 } })
  expect(generations.getLocation(newest, 1).location).toBe('job/generation-0a1b2c3d/subtask-1')
  expect(listRepartitionTopics(newest.dataflow, newest.id)).toEqual([
    { operatorId: 'count', position: 0, generation: '0a1b2c3d' },
  ])
  expect(getTaskName(newest, 1)).toBe('0a1b2c3d-1')
})

test('a record of a repartition topic in format 1 is read', () => {
  const stored =
    'AQIBAgoEDBcpd2F0ZXJtYXJrJGxlYWQnYmFja2xvZwSEBwSEBwYAAAAAAADwfwoBDA0lc3RhcnQmb3JpZ2lugCxpbi0wLCBvZmZzZXQKAiFhggoCDAMidmOBIWLQDwEAAAAAACSMQA4DAAI='
  expect(decodeMessage(Buffer.from(stored, 'base64'))).toEqual({
    input: 1,
    sender: 2,
    batch: {
      keys: ['a', 2],
      values: [{ vc: 1 }, 'b'],
      recordMetadata: Float64Array.of(1000, 900.5, 7, 999, 900.5, 8),
      origins: [{ start: 0, origin: 'in-0, offset' }],
      progress: { watermark: 900, backlog: Infinity, holder: undefined, maxWatermarks: new Map() },
    },
  })
})
