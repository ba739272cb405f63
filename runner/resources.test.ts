import { expect, test } from '@jest/globals'
import { Resources, withResources } from './resources.ts'

test('resources close in reverse order before the signal aborts, and a close error does not suppress the cause', async () => {
  const events: string[] = []
  const result = withResources(async (resources) => {
    resources.signal.addEventListener('abort', () => events.push('abort'))
    resources.add({ close: () => events.push('first') })
    resources.add({ close: () => Promise.reject(new Error('close failed')) })
    resources.add({ close: async () => events.push('last') })
    throw new Error('action failed')
  })
  await expect(result).rejects.toThrow('action failed')
  expect(events).toEqual(['last', 'first', 'abort'])
})

test('a resource that is added after disposal is closed', async () => {
  const resources = new Resources()
  await resources[Symbol.asyncDispose]()
  let isClosed = false
  resources.add({ close: () => (isClosed = true) })
  expect(isClosed).toBe(true)
})
