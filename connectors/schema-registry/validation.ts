import { formatFieldPath } from '../../core/formats/field-path.ts'
import { describeType } from '../../core/formats/unwritable.ts'

/** Thrown for a value that violates its schema. Each enclosing field prepends its key to `path`. */
export class SchemaValidationError extends Error {
  readonly path: PropertyKey[] = []

  static createTypeMismatch(description: string, value: unknown): SchemaValidationError {
    return new SchemaValidationError(`expected ${description}, not ${describeType(value)}`)
  }

  static prependPath(key: PropertyKey, error: unknown): unknown {
    if (error instanceof SchemaValidationError) error.path.unshift(key)
    return error
  }

  describe(): string {
    return this.path.length === 0 ? this.message : `field ${formatFieldPath(this.path)}: ${this.message}`
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]'
}

/** Returns `value` if it is an object. Rejects fields that are not in `knownNames`, since encoding would drop them. */
export function checkRecord(value: unknown, knownNames: { has(name: string): boolean }): Record<string, unknown> {
  if (!isRecord(value)) throw SchemaValidationError.createTypeMismatch('an object', value)
  for (const name in value) {
    if (!knownNames.has(name) && value[name] !== undefined)
      throw SchemaValidationError.prependPath(name, new SchemaValidationError('not in the schema'))
  }
  return value
}

export function getOwnField(record: Record<string, unknown>, name: string): unknown {
  return Object.hasOwn(record, name) ? record[name] : undefined
}

/** Calls `visit` for each entry. If it throws, the entry's index or key is prepended to the error's path. */
export function forEachEntry<Key extends PropertyKey>(
  entries: Iterable<[Key, unknown]>,
  visit: (value: unknown, key: Key) => void,
): void {
  for (const [key, value] of entries) {
    try {
      visit(value, key)
    } catch (error) {
      throw SchemaValidationError.prependPath(key, error)
    }
  }
}

export function checkArray(value: unknown): unknown[] {
  if (Array.isArray(value)) return value
  throw SchemaValidationError.createTypeMismatch('an array', value)
}

export function checkEntries(value: unknown): [string, unknown][] {
  if (isRecord(value)) return Object.entries(value)
  throw SchemaValidationError.createTypeMismatch('an object', value)
}

export function checkString(value: unknown): string {
  if (typeof value !== 'string') throw SchemaValidationError.createTypeMismatch('a string', value)
  if (!value.isWellFormed()) throw new SchemaValidationError('UTF-8 cannot encode a lone surrogate')
  return value
}

export function checkBytes(value: unknown): Uint8Array {
  if (ArrayBuffer.isView(value) && describeType(value) === 'a Uint8Array') return value as Uint8Array
  throw SchemaValidationError.createTypeMismatch('bytes', value)
}

export function checkNumber(value: unknown): number {
  if (typeof value === 'number') return value
  throw SchemaValidationError.createTypeMismatch('a number', value)
}

export function checkBoolean(value: unknown): boolean {
  if (typeof value === 'boolean') return value
  throw SchemaValidationError.createTypeMismatch('a boolean', value)
}

/** Rejects a number beyond the safe integer range, since it may already have been rounded. */
export function checkInteger(value: unknown, bits: 32 | 64, isSigned = true): number | bigint {
  if (typeof value !== 'bigint' && typeof value !== 'number')
    throw SchemaValidationError.createTypeMismatch('an integer', value)
  if (typeof value === 'number' && !Number.isSafeInteger(value)) {
    throw new SchemaValidationError('expected an integer: a safe integer or a bigint')
  }
  const limit = isSigned ? 2 ** (bits - 1) : 2 ** bits
  if (value < limit && value >= (isSigned ? -limit : 0)) return value
  throw new SchemaValidationError(`out of range for ${isSigned ? 'a signed' : 'an unsigned'} ${bits}-bit integer`)
}
