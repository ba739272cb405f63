import { expect, test } from '@jest/globals'
import { quotePath } from './init.ts'

test.each([
  ['linux', 'jobs/my-job', 'jobs/my-job'],
  ['linux', "$HOME's job", String.raw`'$HOME'\''s job'`],
  ['win32', String.raw`My Jobs\alerts`, String.raw`"My Jobs\alerts"`],
] as const)('on %s the path %s is quoted for the shell', (platform, path, expected) => {
  expect(quotePath(path, platform)).toBe(expected)
})
