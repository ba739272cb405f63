import { RawJson } from '../../core/formats/json/raw-json.ts'
import { type Binary, asBuffer, createBinary, createView, getBinaryType } from './binary.ts'
import { IdentityMap } from './identity-map.ts'
import { getShape, type Shape } from './shapes.ts'
import { SharedBuffers } from './shared-buffers.ts'
import { type Fields, getObjectKind, MAX_DEPTH, setField, toUnstorableError, UNSTORABLE } from './storable.ts'
import { detachString } from './strings.ts'

type Copy = (value: unknown, depth: number) => unknown

/**
 * Returns a deep copy, equal to the result of encoding and decoding. Throws `UNSTORABLE_VALUE` if `value` is not
 * encodable.
 */
export function copyValue<T>(value: T): T {
  try {
    return copyAny(value, 0) as T
  } catch (error) {
    throw toUnstorableError(error, value)
  }
}

/** Like `copyValue`, for a long-lived copy: its strings do not retain the larger strings that they were sliced from. */
export function copyDetached<T>(value: T): T {
  try {
    return copyDetachedAny(value, 0) as T
  } catch (error) {
    throw toUnstorableError(error, value)
  }
}

/** As `copyValue`, for a field of a value. Throws `UNSTORABLE` itself. */
export function copyField(field: unknown): unknown {
  return copyAny(field, 1)
}

/** As `copyDetached`, for a field of a value. Throws `UNSTORABLE` itself. */
export function copyDetachedField(field: unknown): unknown {
  return copyDetachedAny(field, 1)
}

/** The copy of each object that `copyGraphNode` has visited within the current value. */
const copies = new IdentityMap<unknown>()
const sharedBuffers = new SharedBuffers()

/** Like `copyDetached`, but preserves shared references within `value`. */
export function copyGraph<T>(value: T): T {
  if (typeof value !== 'object') return copyDetached(value)
  sharedBuffers.reset(value)
  try {
    return copyOther(value, copyGraphNode, 0) as T
  } catch (error) {
    throw toUnstorableError(error, value)
  } finally {
    endGraph()
  }
}

function endGraph(): void {
  if (copies.size > 0) copies.clear()
  sharedBuffers.reset(undefined)
}

/** Copies values that mostly have the same shape, by trying the shape of the previous value first. */
export class Copier {
  private shape: Shape | undefined = undefined
  /** That of `shape`, unless a value has had a field that is an object. */
  private copyIfFlat: Shape['copyIfFlat'] = undefined
  private hasNestedValues = false

  copy<T>(value: T): T {
    if (typeof value !== 'object') return copyValue(value)
    return (this.copyIfFlat?.(value, false) as T) ?? this.copyWith(value, copyAny)
  }

  /** Like the function `copyDetached`. */
  copyDetached<T>(value: T): T {
    if (typeof value !== 'object') return copyDetached(value)
    return (this.copyIfFlat?.(value, true) as T) ?? this.copyWith(value, copyDetachedAny)
  }

  /** Like the function `copyGraph`. */
  copyGraph<T>(value: T): T {
    if (typeof value !== 'object') return copyDetached(value)
    return (this.copyIfFlat?.(value, true) as T) ?? this.copyNestedGraph(value)
  }

  private copyNestedGraph<T>(value: T): T {
    sharedBuffers.reset(value)
    try {
      return this.copyWith(value, copyGraphNode)
    } finally {
      endGraph()
    }
  }

  private copyWith<T>(value: T, copy: Copy): T {
    try {
      const sameShapeCopy = this.shape?.copyIfSameShape?.(value, copy)
      this.hasNestedValues ||= sameShapeCopy !== undefined && this.copyIfFlat !== undefined
      const result = sameShapeCopy ?? this.copyAndCacheShape(value, copy)
      this.copyIfFlat = this.hasNestedValues ? undefined : this.shape?.copyIfFlat
      return result as T
    } catch (error) {
      throw toUnstorableError(error, value)
    }
  }

  private copyAndCacheShape(value: unknown, copy: Copy): unknown {
    const fields = value as Fields | null
    this.shape = fields?.constructor === Object ? getShape(fields) : undefined
    return this.shape?.copy(fields!, copy, 1) ?? copy(value, 0)
  }
}

function copyAny(value: unknown, depth: number): unknown {
  if (typeof value === 'string' || typeof value === 'number') return value
  return copyOther(value, copyAny, depth)
}

function copyDetachedAny(value: unknown, depth: number): unknown {
  if (typeof value === 'number') return value
  return typeof value === 'string' ? detachString(value) : copyOther(value, copyDetachedAny, depth)
}

/** An object is registered only after it is copied, so a cycle still fails at `MAX_DEPTH`. */
function copyGraphNode(value: unknown, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return copyDetachedAny(value, depth)
  let copy = copies.get(value)
  if (copy === undefined) copies.add(value, (copy = copyOther(value, copyGraphNode, depth)))
  return copy
}

function copyOther(value: unknown, copy: Copy, depth: number): unknown {
  if (typeof value === 'function' || typeof value === 'symbol') throw UNSTORABLE
  if (typeof value !== 'object' || value === null) return value
  if (depth++ >= MAX_DEPTH) throw UNSTORABLE
  switch (getObjectKind(value)) {
    case 'plain':
      return (
        getShape(value as Fields)?.copy(value as Fields, copy, depth) ?? copyFields(value as Fields, {}, copy, depth)
      )
    case 'array':
      return copyArray(value as unknown[], copy, depth)
    case 'bare':
      return copyFields(value as Fields, Object.create(null) as Fields, copy, depth)
    case 'Date':
      return new Date((value as Date).getTime())
    case 'Map':
      return copyMap(value as Map<unknown, unknown>, copy, depth)
    case 'Set':
      return copySet(value as Set<unknown>, copy, depth)
    case 'RegExp':
      return new RegExp(value as RegExp)
    case 'RawJson':
      return new RawJson(copy((value as RawJson).latin1, depth) as string)
    case 'binary':
      return copyBinary(value as Binary, copy === copyGraphNode ? sharedBuffers.getCopy(value as Binary) : undefined)
    case undefined:
      throw UNSTORABLE
  }
}

function copyBinary(source: Binary, sharedBuffer: ArrayBuffer | undefined): Binary {
  const type = getBinaryType(source)!
  if (sharedBuffer === undefined) return createBinary(type, asBuffer(source))
  return ArrayBuffer.isView(source)
    ? createView(type, sharedBuffer, source.byteOffset, source.byteLength)
    : sharedBuffer
}

function copyFields(source: Fields, target: Fields, copy: Copy, depth: number): Fields {
  for (const name in source) setField(target, name, copy(source[name], depth))
  return target
}

function copyArray(source: unknown[], copy: Copy, depth: number): unknown[] {
  const target = source.slice()
  for (let index = 0; index < target.length; index++) {
    const element = target[index]
    // Leaves holes as they are.
    if (element !== undefined && typeof element !== 'number') target[index] = copy(element, depth)
  }
  return target
}

function copyMap(source: Map<unknown, unknown>, copy: Copy, depth: number): Map<unknown, unknown> {
  const target = new Map<unknown, unknown>()
  for (const [key, value] of source) target.set(copy(key, depth), copy(value, depth))
  return target
}

function copySet(source: Set<unknown>, copy: Copy, depth: number): Set<unknown> {
  const target = new Set<unknown>()
  for (const element of source) target.add(copy(element, depth))
  return target
}
