import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { FrameAssembler } from './frames.ts'

test('frames are reassembled for any chunk size, even if the chunk buffer is reused', async () => {
  await fc.assert(
    fc.property(fc.array(fc.uint8Array({ minLength: 4 })), fc.integer({ min: 1, max: 40 }), (frames, chunkBytes) => {
      const stream = Buffer.concat(frames.flatMap((frame) => [Buffer.of(0, 0, 0, frame.length), frame]))
      const received: Buffer[] = []
      const assembler = new FrameAssembler((frame) => received.push(frame))
      const chunk = Buffer.alloc(chunkBytes)
      for (let position = 0; position < stream.length; position += chunkBytes)
        assembler.push(chunk.subarray(0, stream.copy(chunk, 0, position)))
      expect(received).toEqual(frames.map((frame) => Buffer.from(frame)))
    }),
    { seed: 1 },
  )
})

test('a response in another protocol is rejected before memory is allocated for it', () => {
  expect(() => new FrameAssembler(() => {}).push(Buffer.from('HTTP/1.1 400'))).toThrow("not in Kafka's protocol")
})
