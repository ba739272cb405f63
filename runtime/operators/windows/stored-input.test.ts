import { expect, test } from '@jest/globals'
import { defineJob, tumbling } from 'millrace'
import { iterableSource } from 'millrace/io'
import { getKeyGroup } from '../../../state/key-groups.ts'
import { CheckpointFixture } from '../../../state/checkpoint-store/test-support/fixture.ts'
import { createRange, startLiveRun, StateSink } from '../../test-support/live-run.ts'

test('input that a window has stored is not late after several restarts, though another subtask is ahead', async () => {
  const recordCount = 500
  const key = createRange(100).find((candidate) => getKeyGroup(candidate) < 64)!
  const fixture = new CheckpointFixture()
  const sink = new StateSink<number>()
  let isStalled = true
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource(createRange(recordCount)), { timestamp: (n) => n })
      .keyBy(() => key)
      .window(tumbling(1))
      .process('first', ([n]) => n!)
      .mapAsync(({ value }) => (isStalled ? new Promise<never>(() => {}) : Promise.resolve(value)), { concurrency: 1 })
      .sinkTo('out', sink),
  )
  for (let restartCount = 0; restartCount < 2; restartCount++) {
    const run = startLiveRun(fixture, job, { parallelism: 2 })
    await run.waitForCheckpoints(4)
    await run.crash()
  }
  isStalled = false
  await startLiveRun(fixture, job, { parallelism: 2 }).done
  expect(sink.values).toEqual(createRange(recordCount))
})
