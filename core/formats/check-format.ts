import { inspect } from 'node:util'
import { MillraceError } from '../util/errors.ts'
import type { Format } from '../spi/format.ts'

/** Throws `INVALID_OPTION` unless `format` has `decode` and `encode`. `owner` names the connector in the message. */
export function checkFormat(format: Partial<Format<unknown>> | undefined, owner: string): void {
  if (typeof format?.decode === 'function' && typeof format.encode === 'function') return
  throw new MillraceError('INVALID_OPTION', `${owner} needs a format such as json() or text(), not ${inspect(format)}`)
}
