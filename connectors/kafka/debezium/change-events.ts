import { inspect } from 'node:util'
import { parseJson } from '../../../core/formats/json/parse.ts'

// Interprets the decoded key and value of a Debezium record. An error thrown here makes a bad record.

/** Debezium's default for `unavailable.value.placeholder`. */
const PLACEHOLDER = '__debezium_unavailable_value'
const PLACEHOLDER_BYTES = Buffer.from(PLACEHOLDER)
/** Kafka Connect's JSON converter writes bytes as base64. */
const PLACEHOLDER_BASE64 = PLACEHOLDER_BYTES.toString('base64')

export interface ChangeEvent {
  /** The row after the change, or null if it was deleted. */
  readonly row: unknown
  readonly isUpdate: boolean
}

const DELETION: ChangeEvent = { row: null, isUpdate: false }

/** Removes the `{ schema, payload }` that Kafka Connect's JSON converter adds unless `schemas.enable` is false. */
export function unwrapPayload(decoded: unknown): unknown {
  if (!isObject(decoded) || !('payload' in decoded) || typeof decoded['schema'] !== 'object') return decoded
  return Object.keys(decoded).length === 2 ? decoded['payload'] : decoded
}

/** `envelope` is null for a tombstone, which may be all that compaction has left of a deletion. */
export function readChangeEvent(envelope: unknown): ChangeEvent {
  if (envelope === null) return DELETION
  const { op: operation, after } = isObject(envelope) ? envelope : ({} as Record<string, unknown>)
  switch (operation) {
    case 'r':
    case 'c':
    case 'u':
      return { row: readRow(after, operation), isUpdate: operation === 'u' }
    case 'd':
      return DELETION
    case 't':
      throw new Error(
        "it is a truncate event, which does not name the rows that it deletes. Delete rows with DELETE, or set the connector's skipped.operations to 't'",
      )
    case undefined:
      throw new Error(
        "it has no field 'op', so it is not a Debezium change event. Read a topic whose events are flattened, as by ExtractNewRecordState, with kafkaRecordSource",
      )
    default:
      throw new Error(`its op is ${inspect(operation, { depth: 0, maxStringLength: 20 })}, not 'r', 'c', 'u' or 'd'`)
  }
}

/** Throws if an update has a placeholder for a large value that it did not change, which would replace that value. */
export function checkValuesAreAvailable(row: unknown): void {
  if (!isObject(row)) return
  for (const column in row) {
    const value = row[column]
    if (!isPlaceholder(Array.isArray(value) ? value[0] : value)) continue
    throw new Error(
      `its column '${column}' has Debezium's placeholder for an unchanged large value. Set REPLICA IDENTITY FULL on ` +
        "the table, or set the source's unavailableValues to 'keep' if the job does not use that column",
    )
  }
}

function isPlaceholder(value: unknown): boolean {
  if (typeof value === 'string') return value === PLACEHOLDER || value === PLACEHOLDER_BASE64
  return value instanceof Uint8Array && PLACEHOLDER_BYTES.equals(value)
}

function readRow(after: unknown, operation: string): unknown {
  if (isObject(after)) return after
  if (typeof after !== 'string') throw new Error(`its op is '${operation}', but it has no row in the field 'after'`)
  // The MongoDB connector writes a document as JSON text.
  const bytes = Buffer.from(after)
  return parseJson(bytes, 0, bytes.length)
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null
}
