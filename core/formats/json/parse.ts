import { getErrorMessage } from '../../util/errors.ts'
import { decodeUtf8, skipByteOrderMark } from '../utf8.ts'
import { mayContainLargeInteger, parseWithBigints, type LargeIntegers } from './large-integers.ts'

const MULTILINE_DOCUMENT_HINT = 'a lone bracket, as in a multi-line document. Put one record on each line'

/** The reference decoder for `bytes[start, end)`. Generated readers must return the same values. */
export function parseJson(bytes: Buffer, start: number, end: number, largeIntegers: LargeIntegers = 'bigint'): unknown {
  const source = decodeUtf8(bytes, skipByteOrderMark(bytes, start, end), end)
  try {
    const needsBigints = largeIntegers === 'bigint' && mayContainLargeInteger(bytes, start, end)
    return needsBigints ? parseWithBigints(source) : JSON.parse(source)
  } catch (error) {
    if (error instanceof RangeError) throw error
    const reason = /^\s*[[{]\s*$/.test(source) ? MULTILINE_DOCUMENT_HINT : getErrorMessage(error)
    throw new Error(`not valid JSON: ${reason}`, { cause: error })
  }
}
