import { EventEmitter } from 'node:events'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { Pipeline } from './pipeline.ts'

function connect() {
  const socket = Object.assign(new EventEmitter(), { write() {}, destroy() {}, setTimeout: () => socket })
  return { socket, pipeline: new Pipeline(socket) }
}

const encode = (values) =>
  `*${values.length}\r\n${values.map((value) => (value === undefined ? '$-1\r\n' : `$${value.length}\r\n${value}\r\n`)).join('')}`

test('each batch gets its own replies, wherever the stream is split', async () => {
  const value = fc.option(fc.string({ unit: fc.constantFrom(...'\r\n$*-1a'.split('')), maxLength: 12 }), {
    nil: undefined,
  })
  const pendingBatches = fc.array(fc.array(fc.array(value), { minLength: 1, maxLength: 3 }), { maxLength: 4 })
  const property = fc.asyncProperty(pendingBatches, fc.integer({ min: 1, max: 60 }), async (expected, chunkSize) => {
    const { socket, pipeline } = connect()
    const results = expected.map(async (replies) => {
      const reader = await pipeline.exchange(Buffer.alloc(0), replies.length)
      return replies.map(() => Array.from({ length: reader.number() }, () => reader.text()))
    })
    const stream = Buffer.from(expected.flat().map(encode).join(''))
    for (let offset = 0; offset < stream.length; offset += chunkSize)
      socket.emit('data', stream.subarray(offset, offset + chunkSize))
    expect(await Promise.all(results)).toEqual(expected)
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
})

test.each([
  ['an error reply', ['data', Buffer.from(':1\r\n-OOM full\r\n')], 'OOM full'],
  ['silence', ['timeout'], 'no answer'],
])('%s fails every batch, including later ones', async (_, event, message) => {
  const { socket, pipeline } = connect()
  const exchange = () => expect(pipeline.exchange(Buffer.alloc(0), 2)).rejects.toThrow(message)
  const pending = [exchange(), exchange()]
  socket.emit(...event)
  await Promise.all([...pending, exchange()])
})
