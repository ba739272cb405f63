import { inspect } from 'node:util'
import { toEpochMillis } from '../../runtime/time/timestamps.ts'
import type { RawJson } from '../../core/formats/json/raw-json.ts'
import { toRawJson } from '../../core/formats/json/to-raw-json.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import * as Tag from '../../state/codec/format.ts'
import { decodeValue, ValueEncoder } from '../../state/codec/index.ts'
import { getObjectKind, setField, type Fields } from '../../state/codec/storable.ts'

// JSON that holds any storable value. What plain JSON cannot represent is an object with one property, whose name is a
// tag. docs/repair.md lists the tags.

const NUMBER_PATTERN = /^(NaN|-?Infinity|-?\d+(\.\d+)?(e[+-]?\d+)?)$/

/** Each returns the value that `content` stands for, or throws what it expects. */
const READERS: Readonly<Record<string, (content: unknown) => unknown>> = {
  $undefined: () => undefined,
  $bigint: (content) => BigInt(matchText(content, /^-?\d+$/, 'a string of digits')),
  $number: (content) => Number(matchText(content, NUMBER_PATTERN, 'a string such as "NaN" or "-Infinity"')),
  $date(content) {
    const time = toEpochMillis(content)
    return Number.isNaN(time) ? rejectContent(content, 'an ISO 8601 time with an offset') : new Date(time)
  },
  $bytes: (content) => parseBase64(content),
  $map: (content) => toMap(fromTaggedJson(content)) ?? rejectContent(content, 'an array of [key, value] pairs'),
  $set: (content) =>
    Array.isArray(content) ? new Set(content.map(fromTaggedJson)) : rejectContent(content, 'an array'),
  $object: (content) => (isPlainObject(content) ? reviveFields(content) : rejectContent(content, 'an object')),
  $rawJson: toRawJson,
  $encoded: (content) => decodeValue(parseBase64(content)),
}

/** With `keepsReferences`, a value in which an object occurs twice is written so that it does when read. */
export function stringifyTaggedJson(value: unknown, keepsReferences = false): string {
  if (keepsReferences && typeof value === 'object' && encodeGraph(value)[0] === Tag.GRAPH)
    return stringifyEncoded(value)
  switch (typeof value) {
    case 'undefined':
      return '{"$undefined":true}'
    case 'bigint':
      return `{"$bigint":"${value}"}`
    case 'number':
      return stringifyNumber(value)
    case 'object':
      return value === null ? 'null' : stringifyObject(value)
    default:
      return JSON.stringify(value)
  }
}

/** Replaces the tags in a parsed JSON value, which it may mutate. */
export function fromTaggedJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map(fromTaggedJson)
  const tag = findTag(value)
  return tag === undefined ? reviveFields(value as Fields) : READERS[tag]!((value as Fields)[tag])
}

/** Returns undefined unless `pairs` is an array of arrays of two elements. */
export function toMap(pairs: unknown): Map<unknown, unknown> | undefined {
  const isPairList = Array.isArray(pairs) && pairs.every((pair) => Array.isArray(pair) && pair.length === 2)
  return isPairList ? new Map(pairs as [unknown, unknown][]) : undefined
}

export function isPlainObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && getObjectKind(value) === 'plain'
}

/** An integer literal beyond the safe range would be read as a bigint. */
function stringifyNumber(value: number): string {
  if (Object.is(value, -0)) return '-0'
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? String(value) : `{"$number":"${value}"}`
}

function stringifyObject(value: object): string {
  const kind = getObjectKind(value)
  if (kind === 'plain') {
    const fields = Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}:${stringifyTaggedJson(field)}`)
    return findTag(value) === undefined ? `{${fields.join()}}` : `{"$object":{${fields.join()}}}`
  }
  if (Array.isArray(value) && Object.keys(value).length === value.length)
    return `[${value.map((element) => stringifyTaggedJson(element)).join()}]`
  if (kind === 'Map' || kind === 'Set')
    return `{"$${kind.toLowerCase()}":${stringifyObject([...(value as Iterable<unknown>)])}}`
  if (kind === 'Date' && !Number.isNaN(Number(value))) return `{"$date":"${(value as Date).toISOString()}"}`
  if (kind === 'RawJson') return `{"$rawJson":${(value as RawJson).toString()}}`
  if (Buffer.isBuffer(value)) return `{"$bytes":"${value.toString('base64')}"}`
  return stringifyEncoded(value)
}

/** For the rare values that have no tag of their own, such as a RegExp or a typed array. */
function stringifyEncoded(value: unknown): string {
  return `{"$encoded":"${encodeGraph(value).toString('base64')}"}`
}

function encodeGraph(value: unknown): Buffer {
  const encoder = new ValueEncoder(new ByteWriter())
  encoder.writeGraph(value)
  return encoder.out.view()
}

function findTag(value: object): string | undefined {
  let tag: string | undefined
  for (const name in value) {
    if (tag !== undefined || !Object.hasOwn(READERS, name)) return undefined
    tag = name
  }
  return tag
}

function reviveFields(fields: Fields): Fields {
  for (const name in fields) if (typeof fields[name] === 'object') setField(fields, name, fromTaggedJson(fields[name]))
  return fields
}

function parseBase64(content: unknown): Buffer {
  const text = matchText(content, /^[A-Za-z\d+/]*={0,2}$/, 'base64')
  return text.length % 4 === 1 ? rejectContent(content, 'base64') : Buffer.from(text, 'base64')
}

function matchText(content: unknown, pattern: RegExp, expected: string): string {
  return typeof content === 'string' && pattern.test(content) ? content : rejectContent(content, expected)
}

function rejectContent(content: unknown, expected: string): never {
  throw new TypeError(`a tagged value must be ${expected}, not ${previewValue(content)}`)
}

/** Formats a user's value for an error message. */
export function previewValue(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 50, maxArrayLength: 5, breakLength: Infinity })
}
