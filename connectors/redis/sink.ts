import { createStagedSink } from '../../core/delivery/staged-sink.ts'
import { createValueEncoder } from '../../core/delivery/value-encoder.ts'
import { checkFormat } from '../../core/formats/check-format.ts'
import { createUnwritableError, describeType } from '../../core/formats/unwritable.ts'
import type { DestinationWriter } from '../../core/spi/destination.ts'
import type { Format } from '../../core/spi/format.ts'
import type { Sink, SinkContext, TableChange } from '../../core/spi/sink.ts'
import { toPositiveMillis, type Duration } from '../../core/util/duration.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionalFunctions, checkOptionNames } from '../../core/util/options.ts'
import { openRedisConnection } from '../../state/backends/redis/open-connection.ts'
import { toRedisSettings, type RedisBackendOptions } from '../../state/backends/redis/settings.ts'
import { REFUSAL_OPTION_NAMES, resolveRefusalOptions, type RefusalOptions } from '../kafka/sink/refusal-options.ts'
import { DELETE, KeyWriter, SET, writeKey } from './key-writer.ts'

/** The options of {@link redisSink}. `T` is the record and `V` the value. The connection is as for `redisBackend`. */
export interface RedisSinkOptions<T, V = T> extends Omit<RedisBackendOptions, 'keyPrefix'>, RefusalOptions {
  /** Returns the whole Redis key. */
  key: (record: T) => string | number | bigint
  /** Encodes the value. */
  format: Format<V>
  /** The part of the record to store, or `null` to delete the key. Default: all of it, or the value of a table's row. */
  value?: (record: T) => V | null
  /** How long a key lives after it was last set. Default: it does not expire. */
  ttl?: Duration
  /** The prefix of the keys in which the sink records its progress. Default: `millrace:`. */
  progressKeyPrefix?: string
}

const CONNECTION_OPTIONS = ['url', 'username', 'password', 'sentinelUsername', 'sentinelPassword', 'tls'] as const
const OPTION_NAMES = [
  ...CONNECTION_OPTIONS,
  'key',
  'format',
  'value',
  'ttl',
  'progressKeyPrefix',
  ...REFUSAL_OPTION_NAMES,
]

/**
 * Sets a Redis key for each record after its checkpoint has committed, so that each key holds its latest value.
 *
 * @example
 * totals.sinkTo('cache', redisSink({ url: 'redis://localhost', key: (total: Total) => `total:${total.id}`, format: json() }))
 */
export function redisSink<V, T = V>(options: RedisSinkOptions<T, V>): Sink<T> {
  checkOptionNames(options ?? {}, OPTION_NAMES, 'redisSink')
  const connectionOptions = Object.fromEntries(CONNECTION_OPTIONS.map((name) => [name, options?.[name]]))
  const settings = toRedisSettings(
    { ...connectionOptions, url: options?.url, keyPrefix: options?.progressKeyPrefix },
    'redisSink',
  )
  if (typeof options.key !== 'function')
    throw new MillraceError('INVALID_OPTION', "redisSink's key must be a function that returns a record's Redis key")
  if (settings.keyPrefix.includes('{'))
    throw new MillraceError(
      'INVALID_OPTION',
      "redisSink's progressKeyPrefix cannot contain '{', which starts a hash tag",
    )
  checkOptionalFunctions(options, ['value'], 'redisSink')
  checkFormat(options.format, 'redisSink')
  const ttlMs = options.ttl === undefined ? 0 : Math.ceil(toPositiveMillis(options.ttl, "redisSink's ttl"))
  return createStagedSink<T>({
    description: `Redis at ${settings.address.description}`,
    ...resolveRefusalOptions(options, 'redisSink'),
    validate: async (context) => (await openRedisConnection(settings, context)).close(),
    async open(context) {
      const connection = await openRedisConnection(settings, context)
      const writer = new KeyWriter(connection, settings, ttlMs)
      return {
        encode: createRecordEncoder(options, context),
        deliver: (delivery) => writer.deliver(delivery),
        close: () => connection.close(),
      }
    },
  })
}

function createRecordEncoder<T, V>(
  options: RedisSinkOptions<T, V>,
  context: SinkContext,
): DestinationWriter<T>['encode'] {
  const encodeValue = createValueEncoder(options.format, context.operatorId, context.log)
  const selectValue = (record: T): V | null => {
    const defaultValue = context.isTableInput ? (record as TableChange<unknown, V>).value : (record as unknown as V)
    const isDeletion = context.isTableInput && defaultValue === null
    return options.value && !isDeletion ? options.value(record) : defaultValue
  }
  return (record, out) => {
    writeKey(out, toKeyText(options.key(record)))
    const value = selectValue(record)
    if (value === null) return DELETE
    encodeValue(value, out)
    return SET
  }
}

function toKeyText(key: unknown): string {
  if (typeof key === 'bigint' || Number.isFinite(key)) return String(key)
  if (typeof key === 'string' && key.isWellFormed()) return key
  const found = typeof key === 'string' ? 'text with a lone surrogate' : describeType(key)
  throw createUnwritableError(`redisSink's key function must return a string or a number, not ${found}`)
}
