import type { RawFieldPlan } from './raw-fields/plan.ts'

/** Beyond these limits, objects are assumed to be dictionaries or trees, and are decoded by `JSON.parse`. */
const MAX_FIELDS = 64
const MAX_NAME_LENGTH = 64
export const MAX_DEPTH = 8
const MAX_PATHS = 512

type Scalar = 'string' | 'number' | 'boolean' | 'null'

/** The union of the types observed at one path in the records, such as `items[].price`. */
export class Shape {
  readonly scalars = new Set<Scalar>()
  /** The fields of the objects observed at this path, in order of first occurrence. Undefined if there were none. */
  fields: Map<string, Shape> | undefined
  /** Whether every object had exactly `fields`, in that order. */
  isRegular = true
  /** The shape of the array elements at this path. Undefined if no array was observed. */
  element: Shape | undefined
  /** Whether objects and arrays at this path are decoded by `JSON.parse`. */
  isOpaque: boolean

  constructor(
    readonly rawFields?: RawFieldPlan,
    private readonly depth = 0,
    /** Shared by all shapes of a record. `changeCount` increases whenever one of them widens. */
    readonly counters = { pathCount: 0, changeCount: 0 },
  ) {
    this.isOpaque = rawFields?.check !== undefined
  }

  /** Widens the shape to cover `value`, a result of `JSON.parse`. */
  widen(value: unknown): void {
    if (typeof value === 'bigint') this.addScalar('number')
    else if (typeof value !== 'object' || value === null)
      this.addScalar(value === null ? 'null' : (typeof value as Scalar))
    else if (this.isOpaque) return
    else if (this.depth === MAX_DEPTH) this.markOpaque()
    else if (Array.isArray(value)) this.addArray(value)
    else this.addObject(value as Record<string, unknown>)
  }

  private addScalar(scalar: Scalar): void {
    if (!this.scalars.has(scalar)) this.counters.changeCount++
    this.scalars.add(scalar)
  }

  private addArray(array: unknown[]): void {
    this.element ??= this.createChild(this.rawFields?.element)
    for (const element of array) this.element.widen(element)
  }

  private addObject(object: Record<string, unknown>): void {
    const names = Object.keys(object)
    if (!this.fields) this.counters.changeCount++
    else if (this.isRegular && !hasSameFieldOrder(names, this.fields)) {
      this.isRegular = false
      this.counters.changeCount++
    }
    const fields = (this.fields ??= new Map<string, Shape>())
    for (const name of names) {
      if (!fields.has(name)) {
        if (fields.size === MAX_FIELDS || this.counters.pathCount >= MAX_PATHS || !isSupportedName(name))
          return this.markOpaque()
        fields.set(name, this.createChild(this.rawFields?.fields?.get(name)))
      }
      fields.get(name)!.widen(object[name])
    }
  }

  private createChild(rawFields: RawFieldPlan | undefined): Shape {
    this.counters.pathCount++
    this.counters.changeCount++
    return new Shape(rawFields, this.depth + 1, this.counters)
  }

  private markOpaque(): void {
    this.isOpaque = true
    this.fields = this.element = undefined
    this.counters.changeCount++
  }
}

export function hasSameFieldOrder(names: string[], fields: Map<string, Shape>): boolean {
  return names.length === fields.size && [...fields.keys()].every((name, index) => name === names[index])
}

/** Assigning `__proto__` creates no property, and `JSON.parse` does not preserve the order of numeric names. */
function isSupportedName(name: string): boolean {
  return name.length <= MAX_NAME_LENGTH && name !== '__proto__' && !/^\d+$/.test(name)
}
