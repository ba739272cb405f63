import type { Option } from 'commander'
import { MillraceError } from '../core/util/errors.ts'
import { createFlag } from './flags.ts'

/** Creates the repeatable flag `--param`, whose values are collected as the option `params`. */
export function createParamFlag(description = "as given to run, if the job's file needs it"): Option {
  const option = createFlag('--param <name=value>', description).argParser(addParam)
  option.attributeName = () => 'params'
  return option
}

function addParam(text: string, params: Record<string, string> = {}): Record<string, string> {
  const separatorIndex = text.indexOf('=')
  const name = text.slice(0, Math.max(separatorIndex, 0)).trim()
  // The text is not printed, since it may be a secret.
  if (name === '') throw new MillraceError('INVALID_OPTION', '--param must be NAME=VALUE, as in --param threshold=30')
  return { ...params, [name]: text.slice(separatorIndex + 1) }
}
