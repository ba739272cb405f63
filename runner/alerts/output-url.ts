import type { RefusalOptions } from '../../connectors/kafka/sink/refusal-options.ts'
import { MillraceError } from '../../core/util/errors.ts'

const REFUSAL_OPTIONS = ['deadLetterTopic', 'skipRefused']

/**
 * Splits a value of `--output` into the URL and the options of its sink. These are the query parameters `optionNames`,
 * `deadLetterTopic` and `skipRefused`. The rest of the URL stays as it was written, since it may be signed.
 */
export function parseOutputUrl<Name extends string>(
  output: string,
  optionNames: readonly Name[],
): { url: string } & Partial<Record<Name, string>> & RefusalOptions {
  const [, base, query = ''] = /^([^?]*)(?:\?(.*))?$/s.exec(output)!
  const isOption = (pair: string): boolean => [...optionNames, ...REFUSAL_OPTIONS].includes(pair.split('=')[0]!)
  const pairs = query === '' ? [] : query.split('&')
  const remainingQuery = pairs.filter((pair) => !isOption(pair)).join('&')
  const { skipRefused = 'false', ...options } = Object.fromEntries(
    new URLSearchParams(pairs.filter(isOption).join('&')),
  )
  if (skipRefused !== 'true' && skipRefused !== 'false')
    throw new MillraceError('INVALID_OPTION', "An output's skipRefused must be true or false")
  const url = remainingQuery === '' ? base! : `${base}?${remainingQuery}`
  return { ...(options as Partial<Record<Name, string>>), url, skipRefused: skipRefused === 'true' }
}
