import type { Format } from '../spi/format.ts'

/** Reports whether a format transfers ownership of the values that it decodes. */
export interface Ownership {
  /**
   * True if the caller of the last `decode` owns its result: state can hold the value, and no other reference to it or
   * to any part of it exists. Such a record crosses a `keyBy` or `rebalance` without a copy.
   */
  readonly isOwned: boolean
}

/** Guarantees that a format, a source or a storage gives beyond its interface. A false one can cause wrong results. */
export interface Capabilities {
  /** Of a format that can transfer ownership of a decoded value. */
  readonly ownership?: Ownership
  /** Of a source that emits each value of this format unchanged, before it decodes the next, and keeps no reference. */
  readonly format?: object
  /** Of a format: the media type of what it encodes, for a `Content-Type` header. */
  readonly contentType?: string
  /** Of a format that validates what it decodes: a format that does not, and the validation, which returns its output. */
  readonly validation?: { readonly format: Format<unknown>; readonly validate: (value: unknown) => unknown }
  /** Of a format in which `null` is a value of its own, distinct from a tombstone. */
  readonly encodesNull?: boolean
  /** Of a format: as `encode`, but the returned bytes are valid only until the next call. */
  readonly encodeToSharedBuffer?: (value: unknown) => Uint8Array | string
  /**
   * Of a checkpoint storage or a state store: it keeps no reference to the bytes of a call that has resolved, and what a
   * storage's `read` returns shares its `ArrayBuffer` with nothing else. The job then frees large buffers at once.
   */
  readonly retainsNoBuffers?: boolean
  /** Of a state store: the bytes of rows at which a call of `write` takes no further key group. Default: 64 KiB. */
  readonly writeCallBytes?: number
  /** Of a checkpoint storage: as `create` for the concatenation of `parts`, which the job then need not copy. */
  readonly createFromParts?: (name: string, parts: readonly Uint8Array[]) => Promise<boolean>
}

// Keyed by identity, so that a format or source made by spreading or wrapping another inherits no capabilities.
const declarations = new WeakMap<object, { capabilities: Capabilities; methods: unknown[] }>()

/**
 * Declares the capabilities of `target`, such as a format or a source, and returns it.
 *
 * @example
 * ```ts
 * return declareCapabilities(source, { format })
 * ```
 */
export function declareCapabilities<T extends object>(target: T, capabilities: Capabilities): T {
  declarations.set(target, { capabilities, methods: listMethods(target) })
  return target
}

/** Returns the declared capabilities of `target`, or none if one of its methods has been replaced since. */
export function getCapabilities(target: object): Capabilities {
  const declared = declarations.get(target)
  const isUnmodified = declared && listMethods(target).every((method) => declared.methods.includes(method))
  return isUnmodified ? declared.capabilities : {}
}

/** Returns undefined unless both `source` and its format declare that they transfer ownership of records. */
export function getSourceOwnership(source: object): Ownership | undefined {
  const { format } = getCapabilities(source)
  return format && getCapabilities(format).ownership
}

function listMethods(target: object): unknown[] {
  return Object.values(target).filter((value) => typeof value === 'function')
}
