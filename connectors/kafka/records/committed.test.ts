import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { splitBatches } from './batch.ts'
import { filterCommittedBatches } from './committed.ts'
import { encodeBatch, origin, readRecords } from './test-support/batches.ts'

type Step = [producerId: number, action: 'write' | 'commit' | 'abort']

const NO_PRODUCER_ID = -1
const ABORT_KEY = Buffer.alloc(4)
const COMMIT_KEY = Buffer.of(0, 0, 0, 1)

/** A log of one-record batches, with what a broker knows of it. Data records have the key of an abort marker. */
async function buildLog(steps: Step[]) {
  const batches: Buffer[] = []
  const committed: number[] = []
  const aborted: { producerId: number; firstOffset: number; lastOffset: number }[] = []
  const open = new Map<number, number[]>()
  for (const [producerId, action] of [...steps, ...[0, 1, 2].map((id): Step => [id, 'abort'])]) {
    const baseOffset = batches.length
    const written = open.get(producerId) ?? []
    const isControl = action !== 'write' && producerId !== NO_PRODUCER_ID
    const key = action === 'commit' ? COMMIT_KEY : ABORT_KEY
    batches.push(await encodeBatch([{ key }], { baseOffset, producerId, isControl }))
    if (producerId === NO_PRODUCER_ID) committed.push(baseOffset)
    else if (action === 'commit') committed.push(...written)
    else if (isControl && written.length > 0)
      aborted.push({ producerId, firstOffset: written[0]!, lastOffset: baseOffset })
    open.set(producerId, isControl ? [] : [...written, baseOffset])
  }
  return { batches, aborted, committed: committed.sort((a, b) => a - b) }
}

test('any range of interleaved transactions yields the committed records only', () => {
  const step = fc.tuple(
    fc.integer({ min: NO_PRODUCER_ID, max: 2 }),
    fc.constantFrom('write', 'write', 'commit', 'abort'),
  )
  return fc.assert(
    fc.asyncProperty(
      fc.array(step, { maxLength: 40, size: 'max' }),
      fc.nat(20),
      fc.nat(40),
      async (steps, from, count) => {
        const { batches, aborted, committed } = await buildLog(steps)
        const to = from + count
        const fetched = splitBatches(origin, Buffer.concat(batches.slice(from, to)))
        const overlapping = aborted.filter(({ firstOffset, lastOffset }) => lastOffset >= from && firstOffset < to)
        expect(readRecords(filterCommittedBatches(fetched, overlapping)).map(({ offset }) => offset)).toEqual(
          committed.filter((offset) => offset >= from && offset < to),
        )
      },
    ),
    { seed: 1, numRuns: 300 },
  )
})
