import { evaluateGeneratedCode, toStringLiteral } from '../../core/util/generate.ts'
import { generateShapeCheck } from '../../core/util/shape-check.ts'
import { copyDetachedField, copyField } from './copy.ts'
import { getShape } from './shapes.ts'
import type { Fields } from './storable.ts'

/** A shape is compiled after this many values have not had the current one. */
export const MISSES_BEFORE_COMPILING = 64
/** Bounds the compilation for a state whose values have many shapes. */
const MAX_COMPILATIONS = 16

interface CompiledShape {
  read(storedValue: object): Fields | undefined
  write(value: unknown, reusable: unknown): Fields | undefined
}

/** Reads all fields of the stored objects of one shape among `cells`. The result only keeps the reads from being eliminated. */
type Prefetch = (cells: readonly unknown[]) => number

/** A base constructor whose subclass adds its private fields to `target`. */
function Adopt(target: object): object {
  return target
}

class StoredObject extends (Adopt as unknown as new (target: object) => object) {
  readonly #prefetch: Prefetch

  constructor(target: object, prefetch: Prefetch) {
    super(target)
    this.#prefetch = prefetch
  }

  static getPrefetch(cell: object): Prefetch | undefined {
    return #prefetch in cell ? cell.#prefetch : undefined
  }
}

/** Prefetches the fields of `cells` into the CPU cache. Returns undefined unless the first that is an object is a stored object. */
export function prefetchStoredObjects(cells: readonly unknown[]): number | undefined {
  const first = cells.find((cell) => typeof cell === 'object')
  return first ? StoredObject.getPrefetch(first)?.(cells) : undefined
}

/**
 * Copies the plain objects of one state in and out. A stored copy is a plain object too, with a private field that
 * proves its shape, which is several times cheaper to test than the names of its fields. So nothing may add or delete
 * a field of it.
 */
export class StoredObjects {
  private compiled: CompiledShape | undefined = undefined
  private compilationCount = 0
  private missCount = 0

  /** Returns a copy of a result of `write`. May return undefined for any value. */
  read(storedValue: object): unknown {
    return this.compiled?.read(storedValue)
  }

  /**
   * Returns a copy as by `copyDetached`, or undefined if `value` has another shape or cannot be stored. To avoid garbage,
   * it may overwrite and return `reusable`, an earlier copy with no other reference.
   */
  write(value: unknown, reusable: unknown): unknown {
    try {
      return this.compiled?.write(value, reusable) ?? this.countMiss(value as Fields | null)
    } catch {
      return undefined
    }
  }

  private countMiss(value: Fields | null): undefined {
    if (++this.missCount < MISSES_BEFORE_COMPILING || this.compilationCount === MAX_COMPILATIONS) return
    this.missCount = 0
    const names = value?.constructor === Object ? getShape(value)?.names : undefined
    if (names === undefined || names.includes('__proto__')) return
    this.compiled = compileShape(names)
    this.compilationCount++
  }
}

function compileShape(names: readonly string[]): CompiledShape {
  const keys = names.map(toStringLiteral)
  const variables = names.map((_, index) => `field${index}`).join()
  const readField = (key: string): string =>
    `${key}: typeof (field = stored[${key}]) === 'object' ? copyField(field) : field`
  const copyOf = (key: string, index: number): string =>
    `const field${index} = typeof (field = value[${key}]) === 'number' ? field : copyDetachedField(field);`
  const assignFields = (target: string): string =>
    keys.map((key, index) => `${target}[${key}] = field${index};`).join(' ')
  return evaluateGeneratedCode(
    `function Plain() {}
    Plain.prototype = Object.prototype
    return class Stored extends StoredObject {
      #brand
      constructor(${variables}) { super(new Plain(), Stored.prefetch); ${assignFields('this')} }
      static prefetch(cells) {
        let sum = 0
        for (let index = 0, field; index < cells.length; index++) {
          const stored = cells[index]
          if (typeof stored !== 'object' || stored === null || !(#brand in stored)) continue
          ${keys.map((key) => `if (typeof (field = stored[${key}]) === 'number' && field === -1) sum++`).join('\n')}
        }
        return sum
      }
      static read(stored) {
        let field
        return #brand in stored ? { ${keys.map(readField).join()} } : undefined
      }
      static write(value, reusable) {
        ${generateShapeCheck('value', names, 'return undefined')}
        let field
        ${keys.map(copyOf).join('\n')}
        if (typeof reusable !== 'object' || reusable === null || !(#brand in reusable)) return new Stored(${variables})
        ${assignFields('reusable')}
        return reusable
      }
    }`,
    { copyField, copyDetachedField, StoredObject },
  )
}
