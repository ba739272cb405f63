import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { allocateFrame, recycleFrame } from './frame-pool.ts'

const LARGE_FRAME_BYTES = 1024 * 1024

test('the memory of a recycled frame is reused for a frame of similar size', () => {
  const first = allocateFrame(LARGE_FRAME_BYTES)
  recycleFrame(first.buffer)
  expect(allocateFrame(LARGE_FRAME_BYTES / 4).buffer === first.buffer).toBe(false)
  expect(allocateFrame(LARGE_FRAME_BYTES + 100).buffer === first.buffer).toBe(true)
})

test('frames in use never share memory, whatever else is recycled and however often', async () => {
  const step = fc.record({
    size: fc.integer({ min: LARGE_FRAME_BYTES / 4, max: LARGE_FRAME_BYTES }),
    recycledIndex: fc.nat(8),
  })
  await fc.assert(
    fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
      const inUse: Buffer[] = []
      for (const { size, recycledIndex } of steps) {
        for (const { buffer } of inUse.splice(recycledIndex, 1))
          for (const memory of [buffer, buffer]) recycleFrame(memory)
        const foreign = new ArrayBuffer(size)
        recycleFrame(foreign)
        inUse.push(allocateFrame(size))
        expect(inUse.at(-1)!.length).toBe(size)
        expect(new Set([foreign, ...inUse.map(({ buffer }) => buffer)]).size).toBe(inUse.length + 1)
      }
    }),
    { seed: 1, numRuns: 30 },
  )
})
