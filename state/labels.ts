import { inspect } from 'node:util'
import { type ErrorCode, getErrorMessage, MillraceError } from '../core/util/errors.ts'
import type { Key } from '../core/spi/state.ts'

// Labels that identify a state and a key in error messages.

export function describeState(operatorId: string, name: string): string {
  return `State '${name}' of operator '${operatorId}'`
}

export function describeKey(state: string, key: Key): string {
  return `${state}, key ${inspect(key, { maxStringLength: 200 })}`
}

export function wrapStateError(label: string, code: ErrorCode, cause: unknown): MillraceError {
  return new MillraceError(code, `${label}: ${getErrorMessage(cause)}`, { cause })
}
