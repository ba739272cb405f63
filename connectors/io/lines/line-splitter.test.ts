import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { LineSplitter } from './line-splitter.ts'

test('finds the same lines for any chunk boundaries', async () => {
  const chunk = fc.string({ unit: fc.constantFrom('a', 'b', '\n', '\r', '\r\n'), maxLength: 6 })
  const property = fc.property(fc.array(chunk), (chunks) => {
    const splitter = new LineSplitter()
    const lines = []
    const drain = (hasEnded) => {
      for (; splitter.findLine(hasEnded); splitter.consumeLine()) {
        lines.push(splitter.bytes.toString('utf8', splitter.start, splitter.end))
      }
      splitter.discardConsumed()
    }
    for (const next of chunks) {
      splitter.append(Buffer.from(next))
      drain(false)
    }
    drain(true)

    const expected = chunks.join('').split(/\r\n|\r|\n/)
    if (expected.at(-1) === '') expected.pop()
    expect(lines).toEqual(expected)
  })
  await fc.assert(property, { seed: 1, numRuns: 1000 })
})
