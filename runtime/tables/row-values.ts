import { isDeepStrictEqual } from 'node:util'
import type { Joiner } from '../../core/graph/table-node.ts'
import type { Key } from '../../core/spi/state.ts'
import { Copier } from '../../state/codec/index.ts'
import { checkSynchronous } from '../operators/stateless.ts'
import { decodeRowKey } from './row-keys.ts'

/** Compares two storable values. It is several times faster than `isDeepStrictEqual` for objects and arrays. */
export function isEqualValue(a: unknown, b: unknown): boolean {
  if (a === b) return true
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return Object.is(a, b)
  if (Array.isArray(a)) {
    if (!Array.isArray(b) || a.length !== b.length) return false
    for (let index = 0; index < a.length; index++) if (!isEqualValue(a[index], b[index])) return false
    return true
  }
  if (a.constructor !== Object || b.constructor !== Object) return isDeepStrictEqual(a, b)
  let fieldCount = 0
  for (const name in a) {
    const field = (a as Record<string, unknown>)[name]
    if (!isEqualValue(field, (b as Record<string, unknown>)[name]) || !Object.hasOwn(b, name)) return false
    fieldCount++
  }
  return fieldCount === Object.keys(b).length
}

/** Returns the row that the result of a user function stands for: an immutable copy, or `null`. It shares the strings of the rows that it was computed from. */
export function toRowValue(result: unknown, copier: Copier): unknown {
  return result === undefined || result === null ? null : copier.copy(checkSynchronous(result))
}

/** Calls a user's joiner with copies of two rows, and returns the joined row. */
export class RowJoiner {
  private readonly leftCopier = new Copier()
  private readonly rightCopier = new Copier()
  private readonly resultCopier = new Copier()

  constructor(private readonly joiner: Joiner) {}

  /** A missing side is `undefined`. */
  join(left: unknown, right: unknown, key: Key): unknown {
    const { joiner } = this
    const result = joiner(this.leftCopier.copy(left), this.rightCopier.copy(right), decodeRowKey(key))
    return toRowValue(result, this.resultCopier)
  }
}
