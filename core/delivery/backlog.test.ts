import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { Backlog } from './backlog.ts'

const SUBTASK = { subtaskIndex: 0, parallelism: 1 }
const action = fc.constantFrom('write', 'write', 'write', 'snapshot', 'commit', 'deliver', 'deliver', 'crash')

test('a checkpoint is requested at 8 MiB of unstaged records, once the older ones are no larger', () => {
  const backlog = new Backlog({ get: () => [], update() {} } as any, SUBTASK, Infinity)
  const writeMebibytes = (count: number) => {
    backlog.builder.out.raw(Buffer.alloc(count * 2 ** 20))
    backlog.endRecord('')
    return backlog.needsCheckpoint
  }
  expect([7, 5].map(writeMebibytes)).toEqual([false, true])
  backlog.snapshot()
  expect([9, 4].map(writeMebibytes)).toEqual([false, true])
})

test('across crashes, each committed record is delivered in order under one identity, and no other is', async () => {
  const property = fc.property(fc.array(action, { maxLength: 100, size: 'max' }), (actions) => {
    let [saved, committed] = [[] as any[], [] as any[]]
    let [writtenCount, savedCount, committedCount] = [0, 0, 0]
    const state: any = { get: () => structuredClone(committed), update: (values) => (saved = structuredClone(values)) }
    let backlog = new Backlog(state, SUBTASK, Infinity)
    const delivered = new Map<string, number>()
    const steps = {
      write() {
        backlog.builder.out.raw(Buffer.from(String(writtenCount)))
        backlog.endRecord(`label ${Math.floor(writtenCount++ / 3)}`)
      },
      snapshot() {
        backlog.snapshot()
        savedCount = writtenCount
      },
      commit() {
        ;[committed, committedCount] = [saved, savedCount]
        backlog.commit()
      },
      deliver() {
        const batch = backlog.next
        if (!batch) return
        const index = batch.data.doneFlags.indexOf(0)
        const value = Number(batch.getBytes(index))
        expect([value < committedCount, batch.getLabel(index)]).toEqual([true, `label ${Math.floor(value / 3)}`])
        expect(delivered.getOrInsert(`${batch.writerId} ${batch.position + index}`, value)).toBe(value)
        backlog.markDone(batch, index, index + 1)
        if (batch.pendingCount === 0) backlog.removeNext()
      },
      crash() {
        ;[saved, savedCount, writtenCount] = [committed, committedCount, committedCount]
        backlog = new Backlog(state, SUBTASK, Infinity)
      },
    }
    for (const name of [...actions, 'snapshot', 'commit']) steps[name]()
    while (backlog.next) steps.deliver()
    expect([...delivered.values()]).toEqual(Array.from({ length: writtenCount }, (_, index) => index))
    expect(backlog.recordCount).toBe(0)
  })
  await fc.assert(property, { seed: 1 })
})

test('a backlog is redistributed if it is restored with another parallelism or in another subtask', () => {
  let saved = []
  const state: any = { get: () => saved, update: (values) => (saved = values) }
  const openBacklog = (subtaskIndex, parallelism) => new Backlog(state, { subtaskIndex, parallelism }, Infinity)
  const backlog = openBacklog(1, 2)
  backlog.endRecord('label')
  backlog.snapshot()
  const restored = [openBacklog(1, 2), openBacklog(1, 3), openBacklog(0, 2)]
  expect(restored.map(({ isRedistributed }) => isRedistributed)).toEqual([false, true, true])
})

test('refuses a backlog of a later format', () => {
  const state: any = { get: () => [{ version: 2 }] }
  expect(() => new Backlog(state, SUBTASK, Infinity)).toThrow(expect.objectContaining({ code: 'CHECKPOINT_TOO_NEW' }))
})
