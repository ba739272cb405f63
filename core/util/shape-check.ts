import { toStringLiteral } from './generate.ts'

/**
 * Returns a block that runs the statement `onMismatch` unless the variable `object` is a plain object with exactly the
 * enumerable fields `names`, in that order. With `requiresOwnFields`, none of them may be inherited.
 */
export function generateShapeCheck(
  object: string,
  names: readonly string[],
  onMismatch: string,
  requiresOwnFields = false,
): string {
  const cases = names.map((name, index) => `case ${index}: if (name === ${toStringLiteral(name)}) continue; break;`)
  const ownCheck = requiresOwnFields ? `if (Object.prototype.hasOwnProperty.call(${object}, name))` : ''
  return `{
    if (typeof ${object} !== 'object' || ${object} === null || ${object}.constructor !== Object) ${onMismatch};
    let count = 0
    for (const name in ${object}) {
      ${ownCheck} switch (count++) { ${cases.join(' ')} }
      count = -1
      break
    }
    if (count !== ${names.length}) ${onMismatch};
  }`
}
