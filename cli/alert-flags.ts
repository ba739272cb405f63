import type { Option } from 'commander'
import { createFlag } from './flags.ts'

/** The flags that describe the records, for `alerts` and `rules backtest`. */
export function createInputFlags(): Option[] {
  return [
    createFlag('--input <topic|file>', 'the records: a topic, several with commas, or a file of JSON lines'),
    createFlag('--format <name>', 'json (the default), avro, protobuf or json-schema'),
    createFlag('--schema-registry <url>', 'for those formats; default SCHEMA_REGISTRY_URL'),
    createFlag('--schema-registry-token <token>', 'a bearer token, in place of a user and password in the URL'),
    createFlag('--timestamp <field>', "the field with a record's event time; default the Kafka record's timestamp"),
    createFlag('--timestamp-unit <unit>', 'of a number in that field: s, ms (the default), us or ns'),
    createFlag(
      '--max-out-of-orderness <duration>',
      'how far a record may trail the newest of its partition; default 0',
    ),
  ]
}
