/// <reference types="node" preserve="true" />
// The entry point `millrace/spi`: everything that the built-in connectors and formats import from outside their own
// directories, so that a third party can write their equals. docs/connectors.md lists it.

// Interfaces.
export type * from './core/spi/cluster.ts'
export type * from './core/spi/commit-log.ts'
export type * from './core/spi/connector.ts'
export type * from './core/spi/dead-letters.ts'
export type * from './core/spi/destination.ts'
export type * from './core/spi/format.ts'
export type * from './core/spi/late-records.ts'
export type * from './core/spi/logger.ts'
export type * from './core/spi/metrics.ts'
export type * from './core/spi/settings.ts'
export type * from './core/spi/sink.ts'
export type * from './core/spi/source.ts'
export type * from './core/spi/storage.ts'
export type { Key, ListState, ListStateDescriptors, StateHandles } from './core/spi/state.ts'

// Operator state.
export { operatorListState, unionListState } from './core/api/state-descriptors.ts'

// Errors and option validation.
export { toMillis, toPositiveMillis, toTimerMillis, type Duration } from './core/util/duration.ts'
export * from './core/util/errors.ts'
export * from './core/util/options.ts'

// Retries and optional dependencies.
export * from './core/util/backoff.ts'
export * from './core/util/peer-dependency.ts'

// Sinks that deliver after the commit.
export { createStagedSink } from './core/delivery/staged-sink.ts'
export { createValueEncoder } from './core/delivery/value-encoder.ts'
export * from './connectors/kafka/sink/refusal-options.ts'

// The Redis client of the state backend.
export * from './state/backends/redis/open-connection.ts'
export { toRedisSettings, type RedisBackendOptions, type RedisSettings } from './state/backends/redis/settings.ts'

// Calling a format from a connector.
export * from './core/util/format-waiter.ts'
export { isBadRecord } from './core/formats/bad-record.ts'
export { checkFormat } from './core/formats/check-format.ts'
export { getCapabilities, declareCapabilities, type Ownership, type Capabilities } from './core/util/capabilities.ts'

// Writing a format.
export { cloneRecord } from './core/formats/clone-record.ts'
export { formatFieldPath } from './core/formats/field-path.ts'
export { mayContainLargeInteger, parseWithBigints } from './core/formats/json/large-integers.ts'
export { AdaptiveJsonReader } from './core/formats/json/adaptive-reader.ts'
export { parseJson } from './core/formats/json/parse.ts'
export { unwrapRawJson } from './core/formats/json/raw-json.ts'
export { hasToJson, stringifyJson } from './core/formats/json/stringify.ts'
export { createUnwritableError, describeType } from './core/formats/unwritable.ts'
export { decodeField, skipByteOrderMark } from './core/formats/utf8.ts'
export { allocateObjectArray } from './core/util/arrays.ts'
export * from './core/util/generate.ts'

// Bytes and files.
export * from './core/util/bytes.ts'
export { putInteger } from './core/util/digits.ts'
export * from './core/util/files.ts'
export * from './core/util/murmur2.ts'
export * from './core/util/retain-layout.ts'
export * from './core/util/view-cache.ts'

// Built-ins that connectors use as defaults.
export { printSink } from './core/api/print-sink.ts'
export { text } from './core/formats/index.ts'
