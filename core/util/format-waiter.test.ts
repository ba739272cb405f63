import { afterEach, expect, jest, test } from '@jest/globals'
import { FormatNotReady, MillraceError } from './errors.ts'
import { SourceFormatWaiter, createSinkFormatWaiter } from './format-waiter.ts'
import { createConnectorContext } from '../../connectors/io/test-support/harness.ts'

afterEach(() => void jest.restoreAllMocks())

const createFailedLookup = (code) => new FormatNotReady(Promise.reject(new MillraceError(code, 'The registry says no')))

/** Returns a function that pauses a source, and resolves to `'woken'` or to the error that failed the job. */
function createWaitingSource() {
  let settle
  const { context, warnings } = createConnectorContext({}, undefined, {
    wake: () => settle('woken'),
    fail: (error) => settle(error),
  })
  const pause = new SourceFormatWaiter(context)
  const waitForLookup = (notReady) => new Promise((resolve) => ((settle = resolve), pause.startWaiting(notReady)))
  return { waitForLookup, warnings }
}

test('a source retries during an outage of any length, with warnings', async () => {
  const now = jest.spyOn(performance, 'now').mockReturnValue(0)
  const { waitForLookup, warnings } = createWaitingSource()
  expect([await waitForLookup(createFailedLookup('UNREACHABLE')), warnings]).toEqual(['woken', []])
  now.mockReturnValue(86_400_000)
  expect(await waitForLookup(createFailedLookup('UNREACHABLE'))).toBe('woken')
  expect(warnings).toEqual([expect.stringContaining('The registry says no')])
})

test('a source stops the job at once for any other failure', async () => {
  expect(await createWaitingSource().waitForLookup(createFailedLookup('ACCESS_DENIED'))).toMatchObject({
    code: 'ACCESS_DENIED',
  })
})

test('a sink reports a long outage to the runtime, before the checkpoint times out', async () => {
  const now = jest.spyOn(performance, 'now').mockReturnValue(0)
  const wait = createSinkFormatWaiter(createConnectorContext({}).context)
  await wait(createFailedLookup('UNREACHABLE'))
  now.mockReturnValue(30_000)
  await expect(wait(createFailedLookup('UNREACHABLE'))).rejects.toMatchObject({ code: 'UNREACHABLE' })
})

test('a wait ends when the subtask stops', async () => {
  const { context } = createConnectorContext({}, undefined, { signal: AbortSignal.abort(new Error('stopped')) })
  await expect(createSinkFormatWaiter(context)(new FormatNotReady(new Promise(() => {})))).rejects.toThrow('stopped')
})
