import { inspect } from 'node:util'
import { MillraceError } from '../util/errors.ts'

/** The values that a job is started with, by name. Those that `--param` gives are strings. */
export type JobParams = Readonly<Record<string, unknown>>

/** Returns a frozen shallow copy of the option `params`. Throws `INVALID_OPTION` unless it is an object. */
export function resolveParams(params: unknown = {}): JobParams {
  if (Object.prototype.toString.call(params) === '[object Object]') return Object.freeze({ ...(params as object) })
  // A primitive is not printed, since it may be a secret.
  const actual = typeof params === 'object' ? inspect(params, { depth: -1 }) : `a ${typeof params}`
  throw new MillraceError('INVALID_OPTION', `params must be an object of values by name, not ${actual}`)
}
