import { inspect } from 'node:util'

const INSPECT_OPTIONS = { depth: 4, breakLength: Infinity, compact: true, maxArrayLength: 50, maxStringLength: 300 }
const MAX_TEXT_LENGTH = 2000

/** Formats `value` for the dashboard, truncated to MAX_TEXT_LENGTH characters. */
export function formatPreview(value: unknown): string {
  const text = inspect(value, INSPECT_OPTIONS)
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text
}
