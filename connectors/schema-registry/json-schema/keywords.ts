import type { FuncKeywordDefinition } from 'ajv'
import { isRecord } from '../validation.ts'

/** The `this` of a validation. Ajv does not support bigints, so it validates a record with rounded large integers. */
export interface ValidationContext {
  /** The record with its bigints. Undefined if nothing was rounded. */
  readonly exactRecord: unknown
}

/** Replacements for the Ajv keywords that reject valid numbers. */
export const EXACT_KEYWORDS: (FuncKeywordDefinition & { keyword: string })[] = [
  {
    keyword: 'multipleOf',
    type: 'number',
    errors: false,
    error: { message: ({ schema }) => `must be multiple of ${schema}` },
    validate(this: ValidationContext, step: number, value: number, _, location) {
      if (Number.isInteger(step)) {
        const exact = findExactValue(this, value, location!.instancePath)
        return typeof exact === 'bigint' ? exact % BigInt(step) === 0n : value % step === 0
      }
      // Ajv uses exact floating-point division, by which 19.99 is not a multiple of 0.01.
      const steps = value / step
      return Math.abs(steps - Math.round(steps)) <= Math.abs(steps) * 2 * Number.EPSILON
    },
  },
  {
    keyword: 'uniqueItems',
    type: 'array',
    errors: false,
    error: { message: 'must NOT have duplicate items' },
    validate(this: ValidationContext, mustBeUnique: boolean, items: unknown[], _, location) {
      if (!mustBeUnique) return true
      const exactItems = findExactValue(this, items, location!.instancePath) as unknown[]
      return new Set(exactItems.map(toCanonicalText)).size === items.length
    },
  },
]

export function parseJsonPointer(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'))
}

function findExactValue({ exactRecord }: ValidationContext, rounded: unknown, pointer: string): unknown {
  if (exactRecord === undefined) return rounded
  return parseJsonPointer(pointer).reduce<unknown>(
    (parent, key) => (parent as Record<string, unknown>)[key],
    exactRecord,
  )
}

/** Returns the same text for equal values, regardless of property order. */
function toCanonicalText(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(toCanonicalText).join()}]`
  if (!isRecord(value)) return typeof value === 'bigint' ? String(value) : JSON.stringify(value)
  return `{${Object.keys(value)
    .sort()
    .map((name) => `${JSON.stringify(name)}:${toCanonicalText(value[name])}`)
    .join()}}`
}
