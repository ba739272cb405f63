// A key group is one Redis hash, so that an eviction or a flush removes its version and its rows atomically.
import type { GroupWrite, Rows, StampedRows } from '../../../core/spi/backend.ts'
import { RowReader, RowWriter } from '../../../core/util/rows.ts'
import type { Request } from './client.ts'
import type { PackWriter } from './packs.ts'
import type { ReplyReader } from './resp.ts'

/** The hash field of the version. No row has an empty field. */
const VERSION_FIELD = Buffer.alloc(0)
/**
 * Precedes the stored version, and is part of the stored format. A value of over 64 bytes makes Redis encode even a
 * small hash as a hash table instead of a listpack, which needs a linear search.
 */
const VERSION_PREFIX = 'The other fields of this hash are Millrace state as of the stamp: '

const HMGET = Buffer.from('HMGET')
const EVAL = Buffer.from('EVAL')
const ONE_KEY = Buffer.from('1')

// Redis checks `maxmemory` only at a script's first write, so a write is never partial and deletions always succeed.
const WRITE_SCRIPT = Buffer.from(`
local key, expected, stamp, replace, firstDeletion = KEYS[1], ARGV[1], ARGV[2], ARGV[3], 5 + ARGV[4]
local found = redis.call('HGET', key, '')
if (found or '') ~= expected then return found end
if replace == 'true' then redis.call('UNLINK', key) end
for i = 5, #ARGV do redis.call(i < firstDeletion and 'HSET' or 'HDEL', key, cmsgpack.unpack(ARGV[i])) end
redis.call('HSET', key, '', stamp)
return stamp`)

const SCAN_SCRIPT = `
local page = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 1000)
return { redis.call('HGET', KEYS[1], ''), page[1], page[2] }`

// Redis has NOVALUES from 7.4. An older server loads the values into the script, so its pages are smaller.
const SCAN_FIELDS_SCRIPT = `
local page = redis.pcall('HSCAN', KEYS[1], ARGV[1], 'COUNT', 4000, 'NOVALUES')
if page.err then
  local pairs, fields = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 500), {}
  for i = 2, #pairs[2], 2 do fields[i / 2] = pairs[2][i - 1] end
  page = { pairs[1], fields }
end
return { redis.call('HGET', KEYS[1], ''), page[1], page[2] }`

export interface ScanPage {
  page: StampedRows
  cursor: string
}

/** Creates the request that reads `fields`. All reads of one call append their rows to the same `resultRows`. */
export function read(key: Buffer, fields: Rows, resultRows: RowWriter): Request<StampedRows> {
  return {
    key,
    encode(out) {
      let count = 0
      for (const row = new RowReader(fields); row.next();) count++
      out.begin(count + 3)
      out.part(HMGET)
      out.part(key)
      out.part(VERSION_FIELD)
      for (const row = new RowReader(fields); row.next();) out.part(fields, row.fieldStart, row.fieldEnd)
    },
    decode(reply) {
      reply.number()
      const version = readVersion(reply)
      // The initial capacity is the size of the fields. Growing once avoids the garbage of repeated doubling.
      if (resultRows.length === 0 && fields.length > 0)
        resultRows.reserve(resultRows.buffer.length + reply.buffer.length)
      const start = resultRows.length
      for (const row = new RowReader(fields); row.next();) {
        resultRows.raw(fields, row.rowStart, row.fieldEnd)
        if (reply.string()) resultRows.value(reply.buffer, reply.start, reply.end)
        else resultRows.noValue()
      }
      return { stamp: version, rows: resultRows.buffer.subarray(start, resultRows.length) }
    },
  }
}

/** Creates the compare-and-set request for `change`. All writes of one call share `packs`. */
export function write(key: Buffer, change: GroupWrite, packs: PackWriter): Request<string | undefined> {
  const { rows, expectedStamp, stamp: version, replace } = change
  const puts = pack(rows, true, packs)
  const deletions = pack(rows, false, packs)
  const expected = expectedStamp === undefined ? '' : VERSION_PREFIX + expectedStamp
  const settings = [expected, VERSION_PREFIX + version, String(replace), String(puts.length)]
  return {
    key,
    byteCount: [WRITE_SCRIPT, ...settings, ...puts, ...deletions].reduce((sum, part) => sum + part.length + 16, 0),
    encode: (out) => out.command([EVAL, WRITE_SCRIPT, ONE_KEY, key, ...settings, ...puts, ...deletions]),
    decode: readVersion,
  }
}

function pack(rows: Rows, withValues: boolean, packs: PackWriter): Buffer[] {
  const view = new DataView(rows.buffer, rows.byteOffset, rows.length)
  for (const row = new RowReader(rows); row.next();) {
    if (row.hasValue !== withValues) continue
    packs.add(view, row.fieldStart, row.fieldEnd)
    if (withValues) packs.add(view, row.valueStart, row.valueEnd)
  }
  return packs.take()
}

export function scan(key: Buffer, from: string, fieldsOnly: boolean): Request<ScanPage> {
  return {
    key,
    encode: (out) => out.command([EVAL, fieldsOnly ? SCAN_FIELDS_SCRIPT : SCAN_SCRIPT, ONE_KEY, key, from]),
    decode(reply) {
      reply.number()
      const [version, cursor] = [readVersion(reply), reply.text()!]
      const rows = new RowWriter(reply.buffer.length)
      for (let remaining = reply.number(); remaining > 0; remaining -= fieldsOnly ? 1 : 2) {
        reply.string()
        const { start, end } = reply
        if (!fieldsOnly) reply.string()
        if (end - start === VERSION_FIELD.length) continue
        rows.field(reply.buffer, start, end)
        if (fieldsOnly) rows.noValue()
        else rows.value(reply.buffer, reply.start, reply.end)
      }
      return { page: { stamp: version, rows: rows.view() }, cursor }
    },
  }
}

export function drop(key: Buffer): Request<number> {
  return { key, encode: (out) => out.command(['UNLINK', key]), decode: (reply) => reply.number() }
}

function readVersion(reply: ReplyReader): string | undefined {
  return reply.string() ? reply.buffer.toString('utf8', reply.start + VERSION_PREFIX.length, reply.end) : undefined
}
