import type { KeySelection } from '../../core/api/process-function.ts'
import { parseJson } from '../../core/formats/json/parse.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import type { Key } from '../../core/spi/state.ts'
import { Failure } from '../cel/values.ts'
import type { RuleDefinition } from '../definition/definition.ts'
import { getFieldReader, type FieldReader } from '../fields.ts'
import { MAX_GROUP_LENGTH } from '../limits.ts'
import { createInstanceCache } from '../shared-instances.ts'

/** The state key of a group. */
export type GroupKey = string | number

/** Precedes the JSON list of a group's values. A group that is one string or one number needs no list. */
const LIST_MARKER = '\0'

const GROUP_TOO_LONG = new Failure(`the values have more than ${MAX_GROUP_LENGTH} characters, which is the limit`)

const getSharedGrouping = createInstanceCache<Grouping>()

/**
 * The keys of a route with a `match` start with the route's id. Otherwise thousands of per-device rules could share one
 * key, and a rule's keys could not be selected. A `match` on the only field of `groupBy` needs no prefix, since it lists
 * the keys. Routes without a prefix can share keys, which is harmless, since state is kept by rule.
 */
export function getGrouping({ match = {}, groupBy }: RuleDefinition, routeId: string): Grouping {
  if (Object.keys(match).some((path) => groupBy.length > 1 || path !== groupBy[0]))
    return new Grouping(routeId, groupBy)
  return getSharedGrouping(JSON.stringify(groupBy), () => new Grouping('', groupBy))
}

/** Converts between groups and state keys. The keys are part of the stored format. */
export class Grouping {
  private readonly readers: readonly FieldReader[]
  private readonly singleReader: FieldReader | undefined
  /** The key of the only group, if there are no fields. */
  private readonly onlyKey: string | undefined

  constructor(
    private readonly prefix: string,
    private readonly paths: readonly string[],
  ) {
    this.readers = paths.map(getFieldReader)
    this.singleReader = paths.length === 1 ? this.readers[0] : undefined
    this.onlyKey = paths.length === 0 ? `${prefix}${LIST_MARKER}[]` : undefined
  }

  getKey(record: unknown): GroupKey | Failure {
    const { singleReader, prefix } = this
    if (singleReader === undefined) return this.onlyKey ?? this.encodeList(record)
    const value = singleReader(record)
    if (typeof value === 'string' && value.charCodeAt(0) !== 0 && value.length <= MAX_GROUP_LENGTH)
      return prefix === '' ? value : prefix + value
    // Adding 0 turns -0 into 0.
    return prefix === '' && Number.isFinite(value) ? (value as number) + 0 : this.encodeList(record)
  }

  /** Selects at least the keys that the records of a rule with `match` can have. */
  getKeySelection(match: RuleDefinition['match']): KeySelection {
    if (this.onlyKey !== undefined) return { keys: [this.onlyKey] }
    if (this.prefix !== '') return { keyPrefix: this.prefix }
    if (match === undefined) return {}
    const path = this.paths[0]!
    return {
      keys: match[path]!.map((value) => this.getKey({ [path]: value })).filter((key) => typeof key !== 'object'),
    }
  }

  /** Returns the `group` of an alert. */
  getGroup(key: Key): Record<string, unknown> {
    const value = typeof key === 'string' ? key.slice(this.prefix.length) : key
    if (typeof value !== 'string' || !value.startsWith(LIST_MARKER)) return { [this.paths[0]!]: value }
    const bytes = Buffer.from(value)
    const values = parseJson(bytes, LIST_MARKER.length, bytes.length) as unknown[]
    return Object.fromEntries(this.paths.map((path, index) => [path, values[index]]))
  }

  private encodeList(record: unknown): string | Failure {
    const values = this.readers.map((read) => toJsonValue(read(record)))
    const missingIndex = values.indexOf(undefined)
    if (missingIndex >= 0) return new Failure(`the record has no field '${this.paths[missingIndex]}'`)
    try {
      const text = stringifyJson(values)
      return text.length > MAX_GROUP_LENGTH ? GROUP_TOO_LONG : this.prefix + LIST_MARKER + text
    } catch {
      return new Failure('the value of a field is not JSON')
    }
  }
}

function toJsonValue(value: unknown): unknown {
  return value instanceof Uint8Array ? value.toBase64() : value
}
