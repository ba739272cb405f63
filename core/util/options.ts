import { inspect } from 'node:util'
import { MillraceError } from './errors.ts'

/**
 * Throws `INVALID_OPTION` for a key of `options` that is not in `validNames`, which would otherwise be silently
 * ignored.
 */
export function checkOptionNames(options: object, validNames: readonly string[], owner: string): void {
  const unknown = Object.keys(options).find((name) => !validNames.includes(name))
  if (unknown === undefined) return
  throw new MillraceError('INVALID_OPTION', `${owner} has no option '${unknown}'. It takes: ${validNames.join(', ')}`)
}

/** Returns `value` if it is among `choices`. Otherwise throws `INVALID_OPTION` for the option `name`. */
export function checkOneOf<const Choice>(value: unknown, choices: readonly Choice[], name: string): Choice {
  if (choices.includes(value as Choice)) return value as Choice
  const choiceList = choices.map((choice) => inspect(choice)).join(', ')
  throw new MillraceError('INVALID_OPTION', `${name} must be one of ${choiceList}, not ${inspect(value)}`)
}

/** Returns `value` if it is an integer from 1 to `max`. Otherwise throws `INVALID_OPTION` for the option `name`. */
export function checkPositiveInteger(value: unknown, name: string, max = Number.MAX_SAFE_INTEGER): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= max) return value
  const range = max === Number.MAX_SAFE_INTEGER ? 'of at least 1' : `from 1 to ${max}`
  throw new MillraceError('INVALID_OPTION', `${name} must be a whole number ${range}, not ${inspect(value)}`)
}

/** Throws `INVALID_OPTION` unless each of the options `names` is a function or undefined. */
export function checkOptionalFunctions<Options extends object>(
  options: Options,
  names: readonly (keyof Options & string)[],
  owner: string,
): void {
  const name = names.find((option) => options[option] !== undefined && typeof options[option] !== 'function')
  if (name === undefined) return
  const message = `${owner}'s ${name} must be a function of the record, not ${inspect(options[name])}`
  throw new MillraceError('INVALID_OPTION', message)
}
