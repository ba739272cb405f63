import { expect, test } from '@jest/globals'
import { listKeyGroups } from '../../state/key-groups.ts'
import { OperatorStates } from '../../state/operator/operator-states.ts'
import { openStorage } from '../../state/storage/memory.ts'
import { SweepLog, sweepStates } from '../../state/sweeps/sweep-log.ts'
import { Generations } from './generations.ts'
import { Reconfiguration } from './reconfiguration.ts'

const REFUSAL = "before all tasks had read a broadcast record for which 'detect' calls applyToKeyedState"
const ACCEPTANCE = 'The reconfiguration went on to the repartition topics'

function createCheckpoint(subtask: number, sweepPositions: number[]) {
  const states = new OperatorStates({ operatorId: 'detect', subtask, descriptors: sweepStates, parts: [] })
  const log = new SweepLog(states.handles as any, listKeyGroups(subtask, 2), true)
  for (const position of sweepPositions) log.add({ value: 1, timestamp: 0, watermark: 0 }, 'rules-0', position, true)
  log.snapshot()
  const operators = ['in', 'detect'].map((id) => ({ id, states: [] }))
  return { saved: { parallelism: 2, operators, parts: states.snapshot() } }
}

test.each([
  [[[5], [5]], ACCEPTANCE],
  [[[5], [5, 7]], ACCEPTANCE],
  [[[5, 7], [5]], REFUSAL],
  [[[0], []], REFUSAL],
])('a new partitioning is refused only if a task would miss a sweep (positions: %j)', async (positions, expected) => {
  const generations = new Generations({ storage: openStorage({}), location: 'job' })
  const dataflow = { parallelism: 2, steps: [], queues: [], replicas: ['rules'] }
  const cluster = { id: 'old', phase: 'open', dataflow, lineage: { id: 'lineage' } } as const
  const current = await generations.append(await generations.readNewest(), cluster)
  const reconfiguration = new Reconfiguration({
    generations,
    dataflow: { ...dataflow, partitionings: ['changed'] },
    log: { info() {} },
    fence: async () => {},
    openCommitted: async (_, subtask) => createCheckpoint(subtask, positions[subtask]),
    openTopics: () => Promise.reject(new Error(ACCEPTANCE)),
  } as any)
  await expect(reconfiguration.toCluster(current)).rejects.toThrow(expected)
})
