import { expect, test } from '@jest/globals'
import { json, text } from '../../../core/formats/index.ts'
import { RecordListReader } from '../records/record-list.ts'
import { RecordEncoder } from './encoder.ts'

test.each([
  [{ key: () => ({ id: 1 }) }, 'the key { id: 1 }'],
  [{ headers: () => ({ count: 1 }) }, "a number in the header 'count'"],
  [{ timestamp: () => NaN }, 'the timestamp NaN'],
  [{ partition: () => -1 }, 'the partition -1'],
  [{ value: () => 'x'.repeat(65 << 20) }, 'a record of 68157446 bytes'],
])('a field that Kafka cannot store is rejected with the id of the sink %#', (options: object, subject) => {
  const encoder = new RecordEncoder({ topic: 'alerts', format: text(), ...options }, 'out')
  expect(() => encoder.encode(encoder.toProducerRecord('record', undefined))).toThrow(
    `Sink 'out' cannot write ${subject}`,
  )
})

test('one JSON format can encode both key and value, and an overridden encode method is used', () => {
  const encodeBodies = (format) => {
    const encoder = new RecordEncoder({ topic: 'alerts', format, keyFormat: format, key: ({ id }) => id }, 'out')
    for (const id of ['a', 'b']) encoder.encode(encoder.toProducerRecord({ id }, undefined))
    const bodies = []
    encoder.drain((_, list) => {
      for (const reader = new RecordListReader(list.take()); reader.next();) {
        bodies.push(reader.bytes.toString('latin1', reader.bodyStart, reader.recordEnd))
      }
    })
    return bodies
  }
  expect(encodeBodies(json())).toEqual(['\x06"a"\x14{"id":"a"}\0', '\x06"b"\x14{"id":"b"}\0'])
  expect(encodeBodies(Object.assign(json(), { encode: () => 'x' }))).toEqual(['\x02x\x02x\0', '\x02x\x02x\0'])
})

test.each([
  ['a null record with no key', { format: json() }, null, false],
  ['a null record with a key', { format: json(), key: () => 'key' }, null, true],
  ['a null record in a format with no null', { format: text() }, null, true],
  ['a copied tombstone', { format: json(), value: ({ value }) => value }, { value: null }, true],
  ['a copied JSON null', { format: json(), value: ({ value }) => value }, { value: null, hasNullValue: true }, false],
])('%s is written as a tombstone only if it is not data', (_, options: any, record, isTombstone) => {
  const encoder = new RecordEncoder({ topic: 'alerts', ...options }, 'out')
  encoder.encode(encoder.toProducerRecord(record, undefined))
  const lists: Buffer[] = []
  encoder.drain((_topic, list) => lists.push(list.take()))
  expect(lists.map((list) => list.includes('null'))).toEqual([!isTombstone])
})
