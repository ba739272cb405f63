import { MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import type { Key } from '../../core/spi/state.ts'

const KEY_TYPES = ['string', 'number', 'bigint'] as const

/** Returns every key that `text` may denote. `1` may be any of 1, '1' and 1n; `'1'` and `1n` specify the type. */
export function parseKeyCandidates(text: string, type?: string): Key[] {
  const keys: Key[] = [text]
  const quoted = /^(['"])(.*)\1$/s.exec(text)?.[2]
  if (quoted !== undefined) keys.push(quoted)
  if (/^-?(\d+(\.\d+)?(e[+-]?\d+)?|Infinity)$/.test(text) && isExact(text)) keys.push(Number(text))
  if (/^-?(0|[1-9]\d*)n?$/.test(text)) keys.push(BigInt(text.replace('n', '')))
  if (type === undefined) return keys
  checkOneOf(type, KEY_TYPES, 'keyType')
  const keysOfType = keys.filter((key) => typeof key === type)
  if (keysOfType.length > 0) return keysOfType
  throw new MillraceError('INVALID_OPTION', `The key ${text} is not a ${type}`)
}

/** False for text such as `007`, or a long id that a number would round. */
function isExact(text: string): boolean {
  return /[.e]/.test(text) || String(Number(text)) === text
}
