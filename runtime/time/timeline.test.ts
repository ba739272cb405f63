import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { copyValue } from '../../state/codec/index.ts'
import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { Timeline } from './timeline.ts'

/** Keeps only what was saved, so that a change that is not saved gets lost. */
function createCopyingState() {
  const saved = new Map<unknown, unknown>()
  const get = (key: unknown) => copyValue(saved.get(key))
  const put = (key: unknown, value: unknown) => saved.set(key, copyValue(value))
  const remove = (key: unknown) => saved.delete(key)
  const root = { value: () => get('root'), update: (value: unknown) => put('root', value), clear: () => remove('root') }
  return {
    saved,
    state: { createRawValue: () => root, createRawMap: () => ({ get, put, remove }) } as unknown as KeyedState,
  }
}

test('agrees with a sorted list, and leaves no state once emptied', async () => {
  const change = fc.record({
    kind: fc.constantFrom('insert', 'insert', 'insert', 'insert', 'remove', 'postpone'),
    time: fc.nat(60),
    span: fc.nat(12),
  })
  await fc.assert(
    fc.property(fc.array(change, { maxLength: 120, size: 'max' }), (changes) => {
      const { saved, state } = createCopyingState()
      const timeline = new Timeline<number>(state, 'test', 4)
      let model: [time: number, value: number][] = []
      changes.forEach(({ kind, time, span }, value) => {
        const at = model.findIndex(([entryTime]) => entryTime >= time)
        expect(timeline.seek(time)).toBe(model[at]?.[0] ?? Infinity)
        if (kind === 'insert') {
          timeline.insert(time, value)
          model = [...model, [time, value] as [number, number]].toSorted(([a], [b]) => a - b)
        } else if (kind === 'remove') {
          timeline.remove(time, time + span)
          model = model.filter(([entryTime]) => entryTime < time || entryTime >= time + span)
        } else if (at >= 0 && span > 0 && model[at]![0] + span < (model[at + 1]?.[0] ?? Infinity)) {
          model[at] = [model[at]![0] + span, value]
          timeline.postpone(...model[at])
        }
      })
      const actual = []
      for (let time = timeline.seek(0); time < Infinity; time = timeline.next()) actual.push([time, timeline.value])
      expect(actual).toEqual(model)
      timeline.remove(-Infinity, Infinity)
      expect(saved.size).toBe(0)
    }),
    { seed: 1, numRuns: 60 },
  )
})
