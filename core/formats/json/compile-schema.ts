import { createRequire } from 'node:module'
import { isDeepStrictEqual } from 'node:util'
import type { CompiledReader } from './adaptive-reader.ts'
import { preservesValues, getZodStructure, acceptsAllValues, type ZodSchema } from './zod-structure.ts'

export interface CompiledSchema {
  /** Whether every result is serializable and referenced by nothing else, so that it needs no copy. */
  readonly isOwned: boolean
  /** Validates `value`. If the `compiledReader` that decoded it is given, the result may be `value` itself. */
  parse(value: unknown, compiledReader?: CompiledReader): unknown
}

export interface ZodCore {
  version: unknown
  $ZodCustom: new (definition: { type: 'custom'; check: 'custom'; fn(value: unknown): boolean }) => ZodSchema
  $ZodUnion: new (definition: { type: 'union'; options: ZodSchema[] }) => ZodSchema
  clone(schema: ZodSchema, definition: object): ZodSchema
  compile?(schema: unknown): Partial<CompiledSchema>
  validate?(this: void, schema: unknown, value: unknown): boolean
}

/**
 * Compiles `schema` with zod's compiler, which returns the same results several times faster. Returns undefined if
 * `schema` is from another library or another zod version than the one installed beside Millrace, or has a custom
 * string format.
 */
export function compileSchema(schema: object): CompiledSchema | undefined {
  const zod = loadZodOf(schema)
  if (!zod?.compile) return undefined
  if (hasCustomFormat(schema, new Set())) return undefined
  const compiled = zod.compile(schema)
  if (compiled === schema || !compiled.parse) return undefined
  const parse = compiled.parse.bind(compiled)
  const { validate } = zod
  const structure = getZodStructure(schema as ZodSchema)
  let analyzedReader: CompiledReader | undefined
  let canSkipValidation = false
  let canSkipCopy = false
  return {
    isOwned: structure !== undefined,
    parse(value, compiledReader) {
      if (compiledReader === undefined || structure === undefined) return parse(value)
      if (compiledReader !== analyzedReader) {
        analyzedReader = compiledReader
        canSkipValidation = acceptsAllValues(structure, compiledReader.shape)
        canSkipCopy = preservesValues(structure, compiledReader.shape)
      }
      return canSkipValidation || (canSkipCopy && validate?.(compiled, value)) ? value : parse(value)
    },
  }
}

/** zod's compiler selects a string format by its name, so a custom `url` or `base64` would get the built-in check. */
function hasCustomFormat(node: unknown, visited: Set<object>): boolean {
  if (typeof node !== 'object' || node === null || visited.has(node)) return false
  visited.add(node)
  const internals = (node as { _zod?: { def?: Record<string, unknown>; innerType?: unknown } })._zod
  if (!internals?.def) return Object.values(node).some((child) => hasCustomFormat(child, visited))
  const { def, innerType: lazySchema } = internals
  if (def.format && def.fn) return true
  // Reading `defaultValue` would call the user's function.
  const children = Object.keys(def).map((key) => key !== 'defaultValue' && def[key])
  return hasCustomFormat([lazySchema, ...children], visited)
}

/** Loads the zod that is installed beside Millrace. Returns undefined unless `schema` is from that version. */
export function loadZodOf(schema: object): ZodCore | undefined {
  const version = (schema as { _zod?: { version?: unknown } })._zod?.version
  if (version === undefined) return undefined
  try {
    const zod = createRequire(import.meta.url)('zod/v4/core') as ZodCore
    return isDeepStrictEqual(zod.version, version) ? zod : undefined
  } catch {
    return undefined
  }
}
