import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { range } from '../test-support/keyed-harness.ts'
import { ABSENT, Entries } from './entries.ts'
import { EntryTable } from './entry-table.ts'

const KEYS = range(150).flatMap((n) => [
  n,
  n + 0.5,
  BigInt(n),
  String(n),
  'x'.repeat(n),
  `${n}é\0`.padEnd(n % 70, 'ÿ'),
  // These two differ only above a character's low byte.
  `\u0141${n}`,
  `\u0041${n}`,
])

test('agrees with a Map for keys of every kind and length, while it grows, shrinks and renumbers', async () => {
  const phase = fc.record({ adds: fc.boolean(), compacts: fc.boolean(), keys: fc.shuffledSubarray(KEYS) })
  await fc.assert(
    fc.property(fc.array(phase), (phases) => {
      const entries = new Entries()
      const table = new EntryTable(entries)
      const model = new Map()
      phases.forEach(({ adds, compacts, keys }, round) => {
        const chosen = keys.filter((key) => model.has(key) !== adds)
        if (adds) {
          for (const key of chosen) {
            const entry = entries.add(key)
            table.add(entry)
            const log = round % 2 === 0 ? undefined : { round }
            entries.set(entry, round, round)
            entries.setLog(entry, log)
            model.set(key, [key, phases.map((_, position) => (position === round ? round : undefined)), log])
          }
        } else {
          const removed = table.getAll(chosen)
          table.deleteAll(removed)
          for (const entry of removed) entries.free(entry)
          for (const key of chosen) model.delete(key)
        }
        if (compacts) table.renumber(entries.compact())
        const getCells = (entry) => phases.map((_, position) => entries.get(entry, position))
        const show = (entry) =>
          entry === ABSENT ? undefined : [entries.getKey(entry), getCells(entry), entries.getLog(entry)]
        const found = table.getAll(KEYS)
        expect(found).toEqual(KEYS.map((key) => table.get(key)))
        expect(found.map(show)).toEqual(KEYS.map((key) => model.get(key)))
        expect(table.size).toBe(model.size)
        expect(entries.end).toBeLessThanOrEqual(1 + (compacts ? model.size : KEYS.length))
      })
    }),
    { seed: 5, numRuns: 30 },
  )
})

test('distinguishes keys that have the same hash', () => {
  // Among this many keys, about twenty pairs have the same hash.
  const keys = range(400_000).map((n) => (Math.imul(n, 0x9e3779b1) >>> 0).toString(36))
  const entries = new Entries()
  const table = new EntryTable(entries)
  for (const key of keys) table.add(entries.add(key))
  expect(table.getAll(keys).filter((entry, index) => entry !== index + 1)).toEqual([])
})
