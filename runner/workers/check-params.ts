import type { JobParams } from '../../core/api/params.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { findUnstorable } from '../../state/codec/storable.ts'

/**
 * Throws `INVALID_OPTION` unless worker threads would receive equal `params`. Structured cloning rejects a function,
 * but silently drops the methods of a class instance.
 */
export function checkParamsCloneable(params: JobParams): void {
  const copiedEntries = Object.entries(params).filter(([, value]) => !(value instanceof SharedArrayBuffer))
  const problem = findUnstorable(Object.fromEntries(copiedEntries), 'params', new Set())
  if (problem === undefined) return
  throw new MillraceError(
    'INVALID_OPTION',
    `${problem}, which cannot be copied to a worker thread. Pass plain data, and create clients from it in open. To ` +
      "pass live objects, give start or run the job object in place of its module's path",
  )
}
