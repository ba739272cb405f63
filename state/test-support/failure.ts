import { expect } from '@jest/globals'

/** Matches a MillraceError, for `toThrow`. */
export function failure(code: string, message: RegExp) {
  return expect.objectContaining({ code, message: expect.stringMatching(message) })
}
