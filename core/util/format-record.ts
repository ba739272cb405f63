import { inspect } from 'node:util'

/** Formats a value on one line, without truncation, and so that its type is apparent. */
export function formatRecord(value: unknown): string {
  return inspect(value, {
    depth: null,
    breakLength: Infinity,
    compact: true,
    maxArrayLength: null,
    maxStringLength: null,
  })
}
