import { expect, jest, test } from '@jest/globals'
import { createKafkajsConnection } from './kafkajs.ts'

test('an idle connection sets no timer, and a throttled one still sends', () => {
  jest.useFakeTimers()
  const { requestQueue } = createKafkajsConnection({ requestTimeout: 1000 })
  const sendRequest = jest.fn()
  const push = (correlationId: number) =>
    requestQueue.push({ entry: { correlationId, resolve() {}, reject() {} }, expectResponse: true, sendRequest })

  push(1)
  requestQueue.fulfillRequest({ correlationId: 1, payload: Buffer.alloc(0), size: 0 })
  expect(jest.getTimerCount()).toBe(0)

  requestQueue.maybeThrottle(500)
  push(2)
  expect(sendRequest).toHaveBeenCalledTimes(1)
  jest.runAllTimers()
  expect(sendRequest).toHaveBeenCalledTimes(2)
  jest.useRealTimers()
})
