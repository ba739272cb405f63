import { MillraceError } from './errors.ts'

/**
 * Evaluates generated `code` that ends by returning a value, with the properties of `scope` as its variables. Embed
 * users' text in such code only through `toStringLiteral` and `toPropertyKey`, or as numbers.
 */
export function evaluateGeneratedCode<T>(code: string, scope: Record<string, unknown> = {}): T {
  try {
    // oxlint-disable-next-line typescript/no-implied-eval -- code that names its fields is what makes decoding fast
    return new Function(...Object.keys(scope), `'use strict'\n${code}`)(...Object.values(scope)) as T
  } catch (cause) {
    if (!(cause instanceof EvalError)) throw cause
    throw new MillraceError(
      'INVALID_OPTION',
      'Millrace compiles its decoders and state codecs at run time, which --disallow-code-generation-from-strings ' +
        "forbids. Remove that flag from Node's command line and from NODE_OPTIONS",
      { cause },
    )
  }
}

/** Throws if code generation is disabled. A later failure could be mistaken for a bad record. */
export function checkCodeGeneration(): void {
  evaluateGeneratedCode('')
}

/** Returns the source of a string literal whose value is `text`. */
export function toStringLiteral(text: string): string {
  return JSON.stringify(text)
}

/**
 * Returns the source of a key in an object literal, where `__proto__` is an ordinary property only if it is computed.
 */
export function toPropertyKey(name: string): string {
  return name === '__proto__' ? `[${toStringLiteral(name)}]` : toStringLiteral(name)
}
