/** Formats `keys` as a property access path, such as `sensors[2].id`. */
export function formatFieldPath(keys: readonly PropertyKey[]): string {
  return keys.map((key, index) => formatSegment(key, index === 0)).join('')
}

function formatSegment(key: PropertyKey, isFirst: boolean): string {
  if (typeof key !== 'string') return `[${String(key)}]`
  if (!/^[\p{L}_$][\p{L}\p{N}_$]*$/u.test(key)) return `[${JSON.stringify(key)}]`
  return isFirst ? key : `.${key}`
}
