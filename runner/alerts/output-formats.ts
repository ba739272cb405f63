import { avro, jsonSchema, protobuf, type RegistryOptions } from '../../connectors/schema-registry/index.ts'
import { json } from '../../core/formats/index.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import type { Format } from '../../core/spi/format.ts'
import type { Alert } from '../../rules/index.ts'
import type { FormatName } from './input.ts'

const AVRO_SCHEMA = {
  type: 'record',
  name: 'Alert',
  namespace: 'millrace',
  fields: [
    { name: 'ruleId', type: 'string' },
    { name: 'ruleVersion', type: 'string' },
    { name: 'status', type: 'string' },
    { name: 'group', type: { type: 'map', values: 'string' } },
    { name: 'time', type: 'long' },
    { name: 'value', type: ['null', 'double'], default: null },
    { name: 'labels', type: { type: 'map', values: 'string' } },
    { name: 'reason', type: ['null', 'string'], default: null },
  ],
}

const PROTOBUF_SCHEMA = `syntax = "proto3";
package millrace;

message Alert {
  string ruleId = 1;
  string ruleVersion = 2;
  string status = 3;
  map<string, string> group = 4;
  int64 time = 5;
  optional double value = 6;
  map<string, string> labels = 7;
  optional string reason = 8;
}
`

const JSON_SCHEMA = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'Alert',
  type: 'object',
  properties: {
    ruleId: { type: 'string' },
    ruleVersion: { type: 'string' },
    status: { enum: ['firing', 'resolved'] },
    group: { type: 'object' },
    time: { type: 'number' },
    value: { type: ['number', 'null'] },
    labels: { type: 'object' },
    reason: { type: 'string' },
  },
  required: ['ruleId', 'ruleVersion', 'status', 'group', 'time', 'value', 'labels'],
}

/** How alerts are written to a topic: the `format` and `value` options of `kafkaSink`. */
export interface AlertEncoding {
  readonly format: Format<unknown>
  readonly value?: (alert: Alert) => unknown
}

export function createAlertEncoding(format: FormatName, registry: RegistryOptions): AlertEncoding {
  if (format === 'json') return { format: json() }
  if (format === 'json-schema') return { format: jsonSchema({ registry, schema: JSON_SCHEMA }) }
  return {
    format:
      format === 'avro' ? avro({ registry, schema: AVRO_SCHEMA }) : protobuf({ registry, schema: PROTOBUF_SCHEMA }),
    value: (alert) => ({
      ...alert,
      time: Math.floor(alert.time),
      group: toTextValues(alert.group),
      labels: toTextValues(alert.labels),
    }),
  }
}

/** A map of Avro or Protobuf has one value type, so values that are not strings are written as JSON. */
function toTextValues(values: object): Record<string, string> {
  const entries = Object.entries(values as Record<string, unknown>)
  return Object.fromEntries(
    entries.map(([name, value]) => [name, typeof value === 'string' ? value : stringifyJson(value)]),
  )
}
