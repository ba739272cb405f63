import { expect, test } from '@jest/globals'
import { avro, protobuf } from './index.ts'
import { bindToTopic } from './test-support/codecs.ts'

const ITEM = { type: 'record', name: 'shop.Item', fields: [{ name: 'id', type: 'int' }] }
const PROTO = 'syntax = "proto3"; package shop; message Other { string a = 1; } message Item { int32 id = 1; }'
const FORMATS = [
  ['avro', (options) => avro({ schema: ITEM, framing: 'none', ...options }), '0e'],
  ['protobuf', (options) => protobuf({ schema: PROTO, message: 'shop.Item', framing: 'none', ...options }), '0807'],
]

test.each(FORMATS)('%s reads and writes with no prefix and no registry', async (_, createFormat, hex) => {
  const topic = bindToTopic(createFormat(), 'items')
  const headers = { __value_schema_id: Buffer.alloc(5) }
  const [first, second] = [await topic.encode({ id: 7 }, headers), await topic.encode({ id: 1 })]
  expect([first.toString('hex'), headers]).toEqual([hex, {}])
  expect([await topic.decode(first), await topic.decode(second)]).toEqual([{ id: 7 }, { id: 1 }])
  await expect(topic.encode({ id: 'a' })).rejects.toMatchObject({ code: 'OUTPUT_REFUSED' })
})

test.each(FORMATS)('%s writes only the type that typeField names', async (_, createFormat, hex) => {
  const topic = bindToTopic(createFormat({ typeField: 'type' }), 'items')
  const value = await topic.decode(Buffer.from(hex, 'hex'))
  expect([value, (await topic.encode(value)).toString('hex')]).toEqual([{ id: 7, type: 'shop.Item' }, hex])
  await expect(topic.encode({ id: 7, type: 'shop.Other' })).rejects.toThrow(
    "field type: expected shop.Item, not 'shop.Other'",
  )
})

test.each(FORMATS)('%s never overwrites a field with the type name', async (_, createFormat, hex) => {
  const read = async () => bindToTopic(createFormat({ typeField: 'id' }), 'items').decode(Buffer.from(hex, 'hex'))
  await expect(read()).rejects.toMatchObject({
    code: 'INVALID_JOB',
    message: expect.stringContaining("has a field 'id'"),
  })
})

test.each(FORMATS)('%s rejects invalid options', (_, createFormat) => {
  expect(() => createFormat({ schema: undefined })).toThrow('it needs a schema')
  expect(() => createFormat({ references: [{ name: 'a', subject: 'a', version: 1 }] })).toThrow('no references')
  expect(() => createFormat({ framing: 'raw' })).toThrow("must be one of 'confluent', 'none'")
  expect(() => createFormat({ typeField: true })).toThrow('typeField must be a field name')
})

test('unframed Avro bytes have their length, as the specification says', async () => {
  const topic = bindToTopic(avro({ schema: { type: 'bytes' }, framing: 'none' }), 'items')
  expect([...(await topic.encode(Buffer.from([9])))]).toEqual([2, 9])
})
