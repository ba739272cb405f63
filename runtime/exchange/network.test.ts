import { MessageChannel } from 'node:worker_threads'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { Wakeup } from '../../core/util/wakeup.ts'
import { NOT_STARTED } from '../time/progress.ts'
import { BatchBuilder, recycleBatch } from './batch.ts'
import { Network } from './network.ts'

const channel = { edge: 0, sender: 0, receiver: 1 }

test('batches that wait at their receiver are intact while later ones reuse buffers', async () => {
  const step = fc.record({ recordCount: fc.constantFrom(0, 5, 200, 300, 1500), processedCount: fc.nat(3) })
  const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 16 }), async (steps) => {
    const { port1, port2 } = new MessageChannel()
    const wakeup = new Wakeup()
    const received = []
    const sender = new Network([undefined, port1], wakeup.notify)
    const receiver = new Network([port2, undefined], (_, { batch }) => (received.push(batch), wakeup.notify()))
    const builder = new BatchBuilder()
    let [sentCount, checkedCount] = [0, 0]
    try {
      for (const { recordCount, processedCount } of [...steps, { recordCount: 0, processedCount: Infinity }]) {
        for (let index = 0; index < recordCount; index++) {
          const n = sentCount++
          builder.add({ n }, { origin: 'in', timestamp: n, outputWatermark: n - 1, position: 2 * n }, n)
        }
        sender.send({ kind: 'batch', channel, batch: builder.take(NOT_STARTED) })
        await wakeup.wait()
        for (const batch of received.splice(0, processedCount)) {
          const numbers = Array.from(batch.values, () => checkedCount++)
          expect(batch.values.map(({ n }) => n).join()).toBe(numbers.join())
          expect(batch.recordMetadata.join()).toBe(numbers.flatMap((n) => [n, n - 1, 2 * n]).join())
          recycleBatch(batch)
          receiver.send({ kind: 'credit', channel })
          await wakeup.wait()
        }
      }
      expect(checkedCount).toBe(sentCount)
    } finally {
      sender.close()
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 15 })
})
