import { isUint8Array } from 'node:util/types'
import type { Key, Serializer } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { encodeMapKey } from '../../state/cells/map-keys.ts'
import { setField, type Fields } from '../../state/codec/storable.ts'
import { USER_TIMER_DOMAINS, type KeyRecord } from '../../state/editing/key-record.ts'
import { checkKey } from '../../state/key-groups.ts'
import { describeState } from '../../state/labels.ts'
import { isUserState } from '../../state/migration/compatibility.ts'
import type { KeyedStateSchema, OperatorSchema } from '../../state/snapshot.ts'
import type { EditableOperator } from './editable-operators.ts'
import { fromTaggedJson, isPlainObject, previewValue, stringifyTaggedJson, toMap } from './tagged-json.ts'

// One line of `state export` and `state import`: all that one operator stores for one key. A later format must add a
// field to each line, which this version then refuses as unknown.

const FIELD_NAMES = ['step', 'key', 'state', 'timers', 'lastAccess', 'versions']

export function formatStateLine({ id, keyed }: OperatorSchema, { key, state, timers, lastAccess }: KeyRecord): string {
  const schemas = keyed!.states.filter(({ name }) => Object.hasOwn(state, name))
  const formatStates = (format: (schema: KeyedStateSchema) => string | number): string =>
    `{${schemas.map((schema) => `${JSON.stringify(schema.name)}:${format(schema)}`).join()}}`
  const fields = [
    `"step":${JSON.stringify(id)}`,
    `"key":${stringifyTaggedJson(key)}`,
    `"state":${formatStates((schema) => stringifyTaggedJson(state[schema.name], true))}`,
    timers && `"timers":${stringifyTaggedJson(timers)}`,
    lastAccess && `"lastAccess":${stringifyTaggedJson(lastAccess)}`,
    `"versions":${formatStates(({ version }) => version)}`,
  ]
  return `{${fields.filter(Boolean).join()}}\n`
}

/** Validates the parsed JSON of one line. `getOperator` receives its `step`, if it has one. */
export function parseStateLine(
  line: unknown,
  getOperator: (id: string | undefined) => EditableOperator,
): [EditableOperator, KeyRecord] {
  if (!isPlainObject(line))
    throw new TypeError(`expected an object such as {"key":"a","state":{"count":1}}, not ${previewValue(line)}`)
  for (const name in line) {
    if (!FIELD_NAMES.includes(name))
      throw new TypeError(`unknown field ${previewValue(name)}. The fields of a line are: ${FIELD_NAMES.join(', ')}`)
  }
  if (line.step !== undefined && typeof line.step !== 'string')
    throw new TypeError(`"step" must be a string, not ${previewValue(line.step)}`)
  const operator = getOperator(line.step)
  const key = parseKey(line.key)
  const state = parseStates(operator, line.state, line.versions)
  const timers = line.timers === undefined ? undefined : parseTimers(line.timers)
  const lastAccess = line.lastAccess === undefined ? undefined : parseLastAccess(operator, state, line.lastAccess)
  return [operator, { key, state, timers, lastAccess }]
}

/** Validates parsed JSON that holds states by name, and converts it to the values of a `KeyRecord`. */
export function parseStates(operator: EditableOperator, json: unknown, versionsJson: unknown = {}): Fields {
  const states = requireObject(json, 'state')
  const versions = requireObject(versionsJson, 'versions')
  for (const name in states) {
    const schema = getStateSchema(operator, name)
    checkVersion(operator, schema, Object.hasOwn(versions, name) ? versions[name] : undefined)
    setField(states, name, parseStateValue(operator, schema, fromTaggedJson(states[name])))
  }
  return states
}

/** Throws `NOT_FOUND` unless `operator` has a keyed state called `name`. */
export function getStateSchema({ schema, states }: EditableOperator, name: string): KeyedStateSchema {
  const found = states.get(name)
  if (found) return found
  const names = schema.keyed!.states.filter(isUserState).map((state) => state.name)
  throw new MillraceError(
    'NOT_FOUND',
    `Operator '${schema.id}' has no keyed state ${previewValue(name)}. It has: ${names.join(', ') || 'none'}`,
  )
}

function parseKey(json: unknown): Key {
  const key = fromTaggedJson(json)
  if (typeof key === 'string' || typeof key === 'number' || typeof key === 'bigint') return checkKey(key)
  throw new TypeError(`"key" must be a string, a number or a bigint, not ${previewValue(key)}`)
}

/** Values are stored as they are, so one of another version would never be migrated, or be migrated twice. */
function checkVersion(operator: EditableOperator, stored: KeyedStateSchema, givenVersion: unknown): void {
  const declared = operator.declaredStates.get(stored.name) ?? stored
  const version = givenVersion ?? declared.version
  const isSameKind = declared.kind === stored.kind && declared.serialized === stored.serialized
  if (version === stored.version && (isSameKind || givenVersion !== undefined)) return
  const label = describeState(operator.schema.id, stored.name)
  throw new MillraceError(
    'INCOMPATIBLE_STATE',
    givenVersion === undefined
      ? `${label} has another version, kind or serializer in the job's file than in the checkpoint. Run the job once, so that it migrates its state`
      : `${label} has version ${stored.version}, but the line has version ${previewValue(version)}. Import it into a job of that version, and then upgrade the job`,
  )
}

function parseStateValue(operator: EditableOperator, schema: KeyedStateSchema, value: unknown): unknown {
  if (value === undefined) return undefined
  const { name, kind, serialized } = schema
  const reject = (expected: string, actual: unknown): never => {
    throw new TypeError(`${describeState(operator.schema.id, name)} takes ${expected}, not ${previewValue(actual)}`)
  }
  const parseItem = (item: unknown): unknown => {
    if (!serialized || isUint8Array(item)) return item
    const serializer = operator.descriptors[name]?.options.serializer as Serializer<unknown> | undefined
    const bytes = serializer?.serialize(item)
    return isUint8Array(bytes)
      ? bytes
      : reject(`its serializer's {"$bytes":"…"} unless the job is named by its file`, item)
  }
  if (kind === 'list') return Array.isArray(value) ? Array.from(value, parseItem) : reject('an array', value)
  if (kind !== 'map') return parseItem(value)
  const map = value instanceof Map ? value : isPlainObject(value) ? new Map(Object.entries(value)) : toMap(value)
  if (!map) return reject('an object, or an array of [key, value] pairs', value)
  for (const [key, item] of map) {
    // Throws for a key that a map state cannot have.
    encodeMapKey(key)
    if (serialized) map.set(key, parseItem(item))
  }
  return map
}

function parseTimers(json: unknown): KeyRecord['timers'] {
  const timers = requireObject(fromTaggedJson(json), 'timers')
  for (const domain in timers) {
    if (!(USER_TIMER_DOMAINS as readonly string[]).includes(domain))
      throw new TypeError(`"timers" takes "event" and "processing", not ${previewValue(domain)}`)
    checkTimes(timers[domain], `timers.${domain}`)
  }
  return timers
}

function parseLastAccess(operator: EditableOperator, state: Fields, json: unknown): KeyRecord['lastAccess'] {
  const lastAccess = requireObject(fromTaggedJson(json), 'lastAccess')
  for (const name in lastAccess) {
    const { kind } = getStateSchema(operator, name)
    const { length } = checkTimes(lastAccess[name], `lastAccess.${name}`)
    const value = Object.hasOwn(state, name) ? state[name] : undefined
    const itemCount = value === undefined ? 0 : kind === 'list' || kind === 'map' ? [...(value as [])].length : 1
    if (length !== itemCount)
      throw new TypeError(`"lastAccess.${name}" has ${length} timestamps, but that state has ${itemCount} items`)
  }
  return lastAccess as KeyRecord['lastAccess']
}

function checkTimes(times: unknown, fieldName: string): number[] {
  if (Array.isArray(times) && times.every(Number.isFinite)) return times as number[]
  throw new TypeError(`"${fieldName}" must be an array of epoch milliseconds, not ${previewValue(times)}`)
}

function requireObject(value: unknown, fieldName: string): Fields {
  if (isPlainObject(value)) return value
  throw new TypeError(`"${fieldName}" must be an object of values by name, not ${previewValue(value)}`)
}
