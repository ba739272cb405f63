import { copyValue } from './copy.ts'
import { getObjectKind } from './storable.ts'

/** Gives user code one cached, frozen copy of each stored value, instead of a new copy per read. */
export class FrozenCopies {
  /** Null for a value that cannot be frozen. */
  private readonly copies = new WeakMap<object, object | null>()

  constructor(
    /** Replaces the methods that modify a Map or a Set. */
    private readonly throwReadOnly: () => never,
    private readonly copy: (value: unknown) => unknown = copyValue,
  ) {}

  /** Returns a new copy each time if `value` cannot be frozen. */
  get(value: unknown): unknown {
    if (typeof value !== 'object' || value === null) return this.copy(value)
    let frozen = this.copies.get(value)
    if (frozen === undefined) {
      const copy = this.copy(value) as object
      this.copies.set(value, (frozen = this.freeze(copy) ? copy : null))
    }
    return frozen ?? this.copy(value)
  }

  /** Returns false if the value holds a Date, a RegExp or bytes, which freezing does not protect. */
  private freeze(value: unknown): boolean {
    if (typeof value !== 'object' || value === null) return true
    const kind = getObjectKind(value)
    if (kind === 'Date' || kind === 'RegExp' || kind === 'binary') return false
    const isCollection = kind === 'Map' || kind === 'Set'
    for (const method of isCollection ? ['add', 'set', 'delete', 'clear'] : []) {
      if (method in value) Object.defineProperty(value, method, { value: this.throwReadOnly })
    }
    Object.freeze(value)
    return (isCollection ? [...(value as Iterable<unknown>)] : Object.values(value)).every((child) =>
      this.freeze(child),
    )
  }
}
