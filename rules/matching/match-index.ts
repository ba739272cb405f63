import type { FilterDefinition } from '../definition/definition.ts'
import { getFieldReader, type FieldReader } from '../fields.ts'
import { ValueMap } from './value-map.ts'

type Match = FilterDefinition['match']
type Predicate = (record: unknown) => boolean

interface IndexEntry<Item> {
  readonly item: Item
  /** Tests the fields other than the indexed one. */
  readonly matchesRest: Predicate | undefined
  /** The next entry of the same value. A list saves the two cache misses of an array, and most have one entry. */
  next: IndexEntry<Item> | undefined
  /** The length of the list from this entry on. */
  count: number
}

interface FieldIndex<Item> {
  readonly path: string
  readonly read: FieldReader
  readonly entriesByValue: ValueMap<IndexEntry<Item>>
}

/** Returns undefined for a `match` that every record satisfies. */
export function compileMatch(match: Match = {}): Predicate | undefined {
  const conditions = Object.entries(match).map(([path, values]) => ({
    read: getFieldReader(path),
    values: new Set<unknown>(values),
  }))
  if (conditions.length === 0) return undefined
  return (record) => conditions.every(({ read, values }) => values.has(read(record)))
}

/** Finds the items whose `match` a record satisfies, with one hash lookup for each indexed field. */
export class MatchIndex<Item> {
  private readonly unconditional: Item[] = []
  private readonly fields: FieldIndex<Item>[] = []
  private readonly removers = new Map<Item, () => void>()

  get size(): number {
    return this.removers.size
  }

  /** Indexes `item` by the field whose values the fewest other items have. */
  add(item: Item, match: Match = {}): void {
    const [indexed, ...rest] = Object.entries(match).sort((a, b) => this.countEntries(...a) - this.countEntries(...b))
    if (indexed === undefined) {
      this.unconditional.push(item)
      this.removers.set(item, () => removeElement(this.unconditional, item))
      return
    }
    const [path, values] = indexed
    let field = this.findField(path)
    if (!field) this.fields.push((field = { path, read: getFieldReader(path), entriesByValue: new ValueMap() }))
    const matchesRest = compileMatch(Object.fromEntries(rest))
    for (const value of values) {
      const next = field.entriesByValue.get(value)
      field.entriesByValue.set(value, { item, matchesRest, next, count: (next?.count ?? 0) + 1 })
    }
    this.removers.set(item, () => this.removeEntries(field, values, item))
  }

  delete(item: Item): void {
    this.removers.get(item)?.()
    this.removers.delete(item)
  }

  /** Calls `visit` for each item that `record` matches, until it returns true. Returns whether it did. */
  visitMatches(record: unknown, visit: (item: Item, record: unknown) => boolean | void): boolean {
    const { unconditional, fields } = this
    for (let index = 0; index < unconditional.length; index++) if (visit(unconditional[index]!, record)) return true
    for (let index = 0; index < fields.length; index++) {
      const { read, entriesByValue } = fields[index]!
      for (let entry = entriesByValue.get(read(record)); entry !== undefined; entry = entry.next)
        if ((entry.matchesRest === undefined || entry.matchesRest(record)) && visit(entry.item, record)) return true
    }
    return false
  }

  private findField(path: string): FieldIndex<Item> | undefined {
    return this.fields.find((field) => field.path === path)
  }

  /** Returns the mean number of entries that a lookup of one of `values` finds. */
  private countEntries(path: string, values: readonly unknown[]): number {
    const entriesByValue = this.findField(path)?.entriesByValue
    return values.reduce<number>((sum, value) => sum + (entriesByValue?.get(value)?.count ?? 0), 0) / values.length
  }

  private removeEntries(field: FieldIndex<Item>, values: readonly unknown[], item: Item): void {
    for (const value of values) {
      let entry = field.entriesByValue.get(value)!
      if (entry.item !== item) {
        for (entry.count--; entry.next!.item !== item; entry.count--) entry = entry.next!
        entry.next = entry.next!.next
      } else if (entry.next) field.entriesByValue.set(value, entry.next)
      else field.entriesByValue.delete(value)
    }
    if (field.entriesByValue.size === 0) removeElement(this.fields, field)
  }
}

/** `element` must be in `array`. */
export function removeElement<T>(array: T[], element: T): void {
  array.splice(array.indexOf(element), 1)
}
