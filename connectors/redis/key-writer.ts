import type { Delivery, StagedBatch } from '../../core/spi/destination.ts'
import { ByteReader, type ByteWriter } from '../../core/util/bytes.ts'
import type { RedisConnection, RedisRequest } from '../../state/backends/redis/open-connection.ts'
import type { RedisSettings } from '../../state/backends/redis/settings.ts'
import { getHashSlot, getHashTag } from './hash-slots.ts'

/** Redis serves no other client while a script runs. */
const MAX_KEYS_PER_SCRIPT = 500
const PROGRESS_TTL_MS = 86_400_000

/**
 * KEYS are the progress key and the records' keys. ARGV are the position after the last record, the TTL, one letter for
 * each record's operation, and the values. A process that has been replaced may still send records that its successor
 * has delivered, and overwritten since. The progress key makes those requests no-ops.
 */
const SCRIPT = `
if tonumber(redis.call('GET', KEYS[1]) or 0) >= tonumber(ARGV[1]) then return 0 end
for index = 2, #KEYS do
  if ARGV[3]:sub(index - 1, index - 1) == 'D' then redis.call('DEL', KEYS[index])
  elseif ARGV[2] == '0' then redis.call('SET', KEYS[index], ARGV[index + 2])
  else redis.call('SET', KEYS[index], ARGV[index + 2], 'PX', ARGV[2]) end
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ${PROGRESS_TTL_MS})
return 1`

/** The labels of staged records. A record's bytes are the length of its key, the key, and the value. */
export const SET = 'S'
export const DELETE = 'D'

interface StagedCommand {
  readonly index: number
  readonly key: Buffer
  readonly value: Buffer
}

/** Appends the start of a record, which its value follows. */
export function writeKey(out: ByteWriter, key: string): void {
  const byteCount = Buffer.byteLength(key)
  out.varint(byteCount)
  out.reserve(byteCount)
  out.length += out.buffer.write(key, out.length)
}

function readCommand(batch: StagedBatch, index: number): StagedCommand {
  const reader = new ByteReader(batch.getBytes(index))
  const keyStart = reader.skip(reader.varint())
  return {
    index,
    key: reader.buffer.subarray(keyStart, reader.position),
    value: reader.buffer.subarray(reader.position),
  }
}

/** Applies staged batches to Redis. */
export class KeyWriter {
  /** The client routes by the identity of a request's `key`, so there is one for each slot. */
  private readonly routingKeys = new Map<number, Buffer>()
  private readonly isCluster: boolean

  constructor(
    private readonly connection: RedisConnection,
    private readonly settings: RedisSettings,
    /** 0 for no expiry. */
    private readonly ttlMs: number,
  ) {
    this.isCluster = settings.address.topology === 'cluster'
  }

  async deliver({ batch, acknowledge }: Delivery): Promise<void> {
    const commands = Array.from({ length: batch.recordCount }, (_, index) => readCommand(batch, index))
    const commandsBySlot = Map.groupBy(commands, ({ key }) => (this.isCluster ? getHashSlot(key) : 0))
    // A slot's next request waits for its last, which may fail while the next would succeed and advance the progress.
    for (let start = 0; commandsBySlot.size > 0; start += MAX_KEYS_PER_SCRIPT) {
      const requests = Array.from(commandsBySlot, ([slot, all]) => {
        if (all.length <= start + MAX_KEYS_PER_SCRIPT) commandsBySlot.delete(slot)
        return this.createRequest(batch, slot, all.slice(start, start + MAX_KEYS_PER_SCRIPT))
      })
      await this.connection.run((client) => client.send(requests))
    }
    acknowledge(0, batch.recordCount)
  }

  private createRequest(batch: StagedBatch, slot: number, commands: StagedCommand[]): RedisRequest<void> {
    const tag = this.isCluster ? `{${getHashTag(slot)}}` : ''
    const progressKey = `${this.settings.keyPrefix}sink:${tag}${batch.writerId}`
    const endPosition = batch.position + commands.at(-1)!.index + 1
    const operations = commands.map(({ index }) => batch.getLabel(index)).join('')
    return {
      key: this.routingKeys.getOrInsertComputed(slot, () => Buffer.from(tag)),
      encode: (out) =>
        out.command([
          'EVAL',
          SCRIPT,
          String(commands.length + 1),
          progressKey,
          ...commands.map(({ key }) => key),
          String(endPosition),
          String(this.ttlMs),
          operations,
          ...commands.map(({ value }) => value),
        ]),
      decode: (reply) => void reply.number(),
    }
  }
}
