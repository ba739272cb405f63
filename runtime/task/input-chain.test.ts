import { expect, jest, test } from '@jest/globals'
import { defineJob } from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'
import { InputChain } from './input-chain.ts'

test('successive exchanges do not multiply the number of batches', async () => {
  const sink = new StateSink<number>()
  const job = defineJob('job', (env) => {
    let stream = env.fromSource('in', iterableSource(createRange(5000)))
    for (const step of createRange(4)) {
      stream = stream
        .keyBy((value) => `${step}/${value}`)
        .process(`step-${step}`, { processElement: (value, _, out) => out.collect(value) })
    }
    stream.sinkTo('out', sink)
  })
  const receive = jest.spyOn(InputChain.prototype, 'receive')
  await startLiveRun(new CheckpointFixture(), job, { parallelism: 4 }).done
  const batches = receive.mock.calls.flatMap(([envelope]) => (envelope.kind === 'batch' ? envelope : []))
  receive.mockRestore()
  const counts = [...Map.groupBy(batches, ({ channel }) => channel.edge).values()].map(({ length }) => length)
  expect(sink.values).toHaveLength(5000)
  // Only one subtask of the source has records, so the second exchange is the first with all channels in use.
  expect(counts[3]).toBeLessThan(4 * counts[1]!)
})
