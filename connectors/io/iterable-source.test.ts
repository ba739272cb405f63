import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, test } from '@jest/globals'
import { iterableSource } from './iterable-source.ts'
import { createErrorMatcher, openSource } from './test-support/harness.ts'

const numbers = Array.from({ length: 3000 }, (_, index) => index)

function* generate() {
  yield* numbers
}

async function* generateAsync() {
  yield* numbers
}

test.each([
  ['an array', numbers],
  ['a generator function', generate],
  ['an async generator function', generateAsync],
])('resumes %s, even after a checkpoint taken before catching up', async (_, records) => {
  const source = iterableSource(records)
  const first = await openSource(source)
  const head = await first.read(1500)
  const second = await openSource(source, await first.checkpointAndStop())
  const third = await openSource(source, await second.checkpointAndStop())
  expect([...head, ...(await third.readAll())]).toEqual(numbers)
  expect(third.positions[0]).toBe(1501)
})

test('fails to reopen a consumed iterator', async () => {
  const source = iterableSource(generate())
  await (await openSource(source)).read(1)
  await expect(openSource(source)).rejects.toMatchObject(
    createErrorMatcher('INPUT_LOST', /a function that creates a new iterator/),
  )
})

test('fails to resume an iterable that has shrunk', async () => {
  const source = await openSource(iterableSource([1]), [2])
  await expect(source.readAll()).rejects.toMatchObject(createErrorMatcher('INPUT_LOST', /after record 2/))
})

test('emits the records before a failure, then reports its position', async () => {
  const source = await openSource(
    iterableSource(async function* () {
      yield 'a'
      throw new Error('boom')
    }),
  )
  await expect(source.readAll()).rejects.toMatchObject(createErrorMatcher('HANDLER_FAILED', /record 2: boom/))
  expect(source.positions).toEqual([1])
})

test('bounds the read-ahead of an unbounded iterable, and returns it on close', async () => {
  let yieldedCount = 0
  let hasEnded = false
  async function* generateUnbounded() {
    try {
      for (;;) yield yieldedCount++
    } finally {
      hasEnded = true
    }
  }
  const source = await openSource(iterableSource(generateUnbounded))
  await source.read(1)
  await source.checkpointAndStop()
  await nextTurn()
  expect(yieldedCount).toBeLessThan(2000)
  expect(hasEnded).toBe(true)
})

test.each([['text'], [42], [Promise.resolve([])]])('rejects %p', (records) => {
  expect(() => iterableSource(records)).toThrow(/takes an array, an iterable/)
})
