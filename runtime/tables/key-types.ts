import { unionListState } from '../../core/api/state-descriptors.ts'
import type { Key, ListState } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import * as Tag from '../../state/codec/format.ts'
import type { OperatorContext } from '../operators/operator.ts'
import { decodeRowKey, formatKey } from './row-keys.ts'

/** The bits of a set of key types. They are stored. */
const KeyType = { string: 1, number: 2, bigint: 4, boolean: 8, struct: 16, other: 32 } as const
/** Stored with those bits, once the join has looked up a key of a type that the table has. */
const HAS_MATCHED = 64

/** Fewer keys may be malformed records, or placeholders such as `'anonymous'` in a left join. */
const MIN_MISMATCHED_KEYS = 20

export const keyTypeStates = { $keyTypes: unionListState() }

/**
 * Detects a join that can match nothing, because no key that it looks up has the type of any key of the table, and logs
 * a warning. Structs against scalars fail the job at `MIN_MISMATCHED_KEYS` distinct keys, unless an earlier run matched.
 */
export class KeyTypeCheck {
  /** False once both sides have had a key of one type. */
  isActive = true
  private readonly savedFlags: ListState<number>
  private readonly lookupKeys = new Set<Key>()
  private hasMatched: boolean
  private hasWarned = false
  private tableTypes: number
  private lookupTypes = 0

  /** `keySource` names the user's code that gives the keys to look up. */
  constructor(
    private readonly context: OperatorContext,
    private readonly keySource: string,
  ) {
    this.savedFlags = context.operatorStates.handles['$keyTypes'] as ListState<number>
    const flags = this.savedFlags.get().reduce((merged, saved) => merged | saved, 0)
    this.tableTypes = flags & ~HAS_MATCHED
    this.hasMatched = (flags & HAS_MATCHED) !== 0
    this.save()
  }

  addTableKey(key: Key): void {
    const type = getKeyType(key)
    if (this.tableTypes & type) return
    this.tableTypes |= type
    this.save()
    this.compareTypes()
  }

  addLookupKey(key: Key): void {
    const type = getKeyType(key)
    const { lookupKeys } = this
    if (this.lookupTypes & type && (lookupKeys.size >= MIN_MISMATCHED_KEYS || lookupKeys.has(key))) return
    this.lookupTypes |= type
    lookupKeys.add(key)
    this.compareTypes()
  }

  private compareTypes(): void {
    const { tableTypes, lookupTypes, context } = this
    if (!this.isActive || tableTypes === 0 || lookupTypes === 0) return
    if (tableTypes & lookupTypes) {
      this.isActive = false
      this.hasMatched = true
      return this.save()
    }
    const hasStructSide = tableTypes === KeyType.struct || lookupTypes === KeyType.struct
    // Not thrown, since `onError` would then dead-letter every record.
    if (hasStructSide && !this.hasMatched && this.lookupKeys.size >= MIN_MISMATCHED_KEYS)
      return context.fail(new MillraceError('BAD_KEY', this.describeMismatch()))
    if (!this.hasWarned) context.log.warn({ operator: context.operatorId }, this.describeMismatch())
    this.hasWarned = true
  }

  private describeMismatch(): string {
    const [key] = this.lookupKeys
    const typeNames = Object.entries(KeyType).flatMap(([name, type]) => (this.tableTypes & type ? name : []))
    return (
      `${this.keySource} is ${formatKey(decodeRowKey(key!))}, but the keys of the joined table have the type ` +
      `${typeNames.join(' or ')}, so no row matches. Give both sides one type: a struct such as { id: 7 } equals ` +
      "neither 7 nor '7'. A source's keyFormat, and the key option of debeziumSource, set a table's keys"
    )
  }

  private save(): void {
    this.savedFlags.update([this.tableTypes | (this.hasMatched ? HAS_MATCHED : 0)])
  }
}

function getKeyType(key: Key): number {
  if (typeof key !== 'string') return typeof key === 'number' ? KeyType.number : KeyType.bigint
  if (key.charCodeAt(0) !== 0) return KeyType.string
  // See `encodeAsString`.
  const tag = key.charCodeAt(1)
  if (tag === Tag.MAP || tag === Tag.ARRAY) return KeyType.struct
  if (tag === Tag.TRUE || tag === Tag.FALSE) return KeyType.boolean
  return tag >= Tag.SHORT_ASCII || tag === Tag.UTF8 || tag === Tag.UTF16 ? KeyType.string : KeyType.other
}
