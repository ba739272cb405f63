import { copyValue } from '../../state/codec/index.ts'
import { type Fields, getObjectKind } from '../../state/codec/storable.ts'

const MAX_DEPTH = 100
const TOO_DEEP = new Error('The value is cyclic, or nested too deeply')

/**
 * Returns a copy of a record for an output buffer, since its emitter may modify it afterwards. Unlike the state codec,
 * it accepts any value: class instances and cyclic records are kept by reference.
 */
export function copyOutput(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  try {
    return copyObject(value, 0)
  } catch (error) {
    if (error === TOO_DEEP) return value
    throw error
  }
}

function copyChild(value: unknown, depth: number): unknown {
  return typeof value === 'object' && value !== null ? copyObject(value, depth) : value
}

function copyObject(value: object, depth: number): unknown {
  if (++depth > MAX_DEPTH) throw TOO_DEEP
  switch (getObjectKind(value)) {
    case 'plain':
      return copyFields({ ...value }, depth)
    case 'bare':
      return JSON.isRawJSON(value) ? value : copyFields(Object.assign(Object.create(null) as Fields, value), depth)
    case 'array':
      return (value as unknown[]).map((element) => copyChild(element, depth))
    case 'Map':
      return new Map((value as Map<unknown, unknown>).entries().map(([key, item]) => [key, copyChild(item, depth)]))
    case 'Set':
      return new Set((value as Set<unknown>).values().map((element) => copyChild(element, depth)))
    case 'Date':
    case 'binary':
      return copyValue(value)
    default:
      return value
  }
}

function copyFields(fields: Fields, depth: number): Fields {
  for (const name in fields) {
    const field = fields[name]
    if (typeof field === 'object' && field !== null) fields[name] = copyObject(field, depth)
  }
  return fields
}
