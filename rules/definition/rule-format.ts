import { parseJson } from '../../core/formats/json/parse.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import type { Format } from '../../core/spi/format.ts'
import { getErrorMessage } from '../../core/util/errors.ts'
import { MAX_RULE_LENGTH } from '../limits.ts'
import type { Rule } from '../types.ts'

/** The only field of the object that stands for bytes that are not JSON. It holds the cause. */
export const DECODING_ERROR_FIELD = '$error'

/** Leaves room for indentation and for characters of several bytes. */
const MAX_RULE_BYTES = 4 * MAX_RULE_LENGTH

/**
 * The format of a rules topic: JSON. Decoding never fails, so an invalid rule cannot stop the source. `evaluateRules`
 * and `parseRule` validate the result, and report bytes that were not JSON too.
 *
 * @example
 * ```ts
 * const rules = env.fromSource('rules', kafkaRecordSource({ topic: 'rules', format: ruleFormat() }))
 * ```
 */
export function ruleFormat(): Format<Rule> {
  return {
    decode(bytes, start, end) {
      try {
        if (end - start > MAX_RULE_BYTES) throw new Error(`it has ${end - start} bytes; the limit is ${MAX_RULE_BYTES}`)
        return parseJson(bytes, start, end) as Rule
      } catch (error) {
        return { [DECODING_ERROR_FIELD]: `could not be decoded: ${getErrorMessage(error)}` } as Rule
      }
    },
    encode: (rule) => stringifyJson(rule),
  }
}
