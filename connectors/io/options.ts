import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import { MillraceError } from '../../core/util/errors.ts'
import type { FormatContext } from '../../core/spi/format.ts'

export function resolvePath(path: string | URL | undefined, name: string): string {
  if (typeof path === 'string' && path !== '') return resolve(path)
  if (typeof path === 'object' && path?.protocol === 'file:') return fileURLToPath(path)
  throw new MillraceError('INVALID_OPTION', `${name} must be a path or a file: URL, not ${inspect(path)}`)
}

/** Creates the format context for a line, which is a value without a key or headers. */
export function createLineContext(origin: string): FormatContext {
  return { topic: origin, part: 'value', headers: () => ({}) }
}
