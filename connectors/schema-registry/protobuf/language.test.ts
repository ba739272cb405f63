import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { createCodecs } from '../test-support/codecs.ts'
import { createProtobufLanguage } from './language.ts'

const proto = (body) => `syntax = "proto3"; package test; ${body}`
const protobuf = (schema, { message, ...options } = {}) =>
  createCodecs(createProtobufLanguage({ messageName: message }), schema, options)

const EVERYTHING = proto(`
  message Everything {
    string sensor_id = 1;
    int64 signed = 2;
    fixed64 unsigned = 3;
    repeated sint32 levels = 4;
    map<int64, Part> parts = 5;
    map<string, string> tags = 6;
    optional double limit = 7;
    State state = 8;
    bytes raw = 9;
    oneof choice { bool flag = 10; Part part = 11; }
    message Part { uint32 size = 1; }
  }
  enum State { OFF = 0; ON = 1; }`)

const EMPTY = {
  sensor_id: '',
  signed: 0,
  unsigned: 0,
  levels: [],
  parts: {},
  tags: {},
  state: 'OFF',
  raw: Buffer.alloc(0),
}

test('round-trips messages as plain objects', async () => {
  const exact = (value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value)
  const long = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)
  const part = fc.integer({ min: 0, max: 2 ** 32 - 1 }).map((size) => ({ size }))
  const fields = fc.record({
    sensor_id: fc.string({ unit: 'binary' }),
    signed: long.map(exact),
    unsigned: fc.bigInt(0n, 2n ** 64n - 1n).map(exact),
    levels: fc.array(fc.integer()),
    parts: fc.dictionary(long.map(String), part, { noNullPrototype: true }),
    tags: fc.dictionary(fc.constantFrom('', 'a', '__proto__'), fc.string(), { noNullPrototype: true }),
    limit: fc.double(),
    state: fc.constantFrom('OFF', 'ON', 7),
    raw: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  })
  const choice = fc.oneof(fc.record({ flag: fc.boolean() }), fc.record({ part }))
  const { roundTrip } = protobuf(EVERYTHING)
  const property = fc.property(fields, choice, (input, chosen) => {
    expect(roundTrip({ ...input, ...chosen })).toStrictEqual({ ...input, ...chosen })
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
})

test('fills in defaults, and omits fields that can be unset', () => {
  expect(protobuf(EVERYTHING).roundTrip({ limit: null })).toStrictEqual(EMPTY)
})

test('names a nested message by its indexes', () => {
  const bytes = protobuf(EVERYTHING, { message: 'test.Everything.Part' }).encode({ size: 5 })
  expect([...bytes]).toEqual([4, 0, 0, 8, 5])
  expect(protobuf(EVERYTHING).decode(bytes)).toEqual({ size: 5 })
  expect(() => protobuf(EVERYTHING, { message: 'test.Everything' }).decode(bytes)).toThrow(
    'it is a test.Everything.Part',
  )
  expect(() => protobuf(EVERYTHING).decode([2, 8])).toThrow('a message that is not in its schema')
  expect(() => protobuf(EVERYTHING, { message: 'Nope' })).toThrow(/no message Nope.*test\.Everything/)
})

test('reads with a reader schema', () => {
  const readerSchema = proto('message Other {} message Everything { string id = 1; int32 added = 20; }')
  expect(protobuf(EVERYTHING, { readerSchema }).roundTrip({ sensor_id: 'a', signed: 1 })).toEqual({ id: 'a', added: 0 })
})

test('resolves imported, well-known and built-in types, and explicit map entries', () => {
  const schema = proto(`
    import "place.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto"; import "google/type/datetime.proto";
    message Visit {
      geo.Place place = 1 [(confluent.field_meta) = { doc: "where" }];
      google.protobuf.Timestamp at = 2;
      google.protobuf.Value any = 3;
      google.type.TimeZone zone = 4;
      confluent.type.Decimal price = 5;
      repeated TagsEntry tags = 6;
      message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }
    }`)
  const imports = {
    'place.proto': 'syntax = "proto2"; package geo; message Place { required int32 x = 1; optional int32 y = 2; }',
  }
  const visit = {
    place: { x: 0 },
    at: { seconds: 1, nanos: 2 },
    any: { string_value: 'a' },
    zone: { id: 'UTC', version: '' },
    price: { value: Buffer.from([1]), precision: 3, scale: 2 },
    tags: { a: 0 },
  }
  expect(protobuf(schema, { imports }).roundTrip(visit)).toStrictEqual(visit)
  expect(protobuf(schema, { imports }).getEncodeError({ place: {} })).toMatch(/^field place.x: expected an integer/)
})

test('rejects corrupted records and invalid UTF-8', () => {
  const { decode } = protobuf(EVERYTHING)
  expect(() => decode([0, 10, 3, 0x61])).toThrow('not valid Protobuf')
  expect(() => decode([0, 10, 1, 0xe9])).toThrow('not valid Protobuf')
})

test.each([
  [{ sensorId: 'a' }, 'field sensorId: not in the schema'],
  [{ levels: [1, 1.5] }, 'field levels[1]: expected an integer'],
  [{ unsigned: -1 }, 'field unsigned: out of range'],
  [{ parts: { a: {} } }, 'field parts.a: expected an integer'],
  [{ state: 'toString' }, 'field state: expected one of OFF, ON'],
  [{ flag: true, part: {} }, 'field part: cannot be set together with flag'],
])('rejects the value %j', (value, reason) => {
  expect(protobuf(EVERYTHING).getEncodeError(value)).toContain(reason)
})

test('accepts schemas that declare options of their own, or import some', () => {
  const head = 'syntax = "proto3"; import "google/protobuf/descriptor.proto";'
  const imports = { 'pii.proto': `${head} package p; extend google.protobuf.FieldOptions { bool pii = 5000; }` }
  const schema = `${head} import "pii.proto";
    message User {
      extend .google.protobuf.MessageOptions { string owner = 5001; }
      string name = 1 [(p.pii) = true];
    }`
  const { roundTrip } = createCodecs(createProtobufLanguage(), schema, { imports })
  expect(roundTrip({ name: 'a' })).toEqual({ name: 'a' })
})

test.each([
  ['confluent/type/variant.proto', 'confluent.type.Variant', { metadata: Buffer.from([1]), value: Buffer.from([2]) }],
  ['confluent/meta.proto', 'confluent.Meta', { doc: 'a', params: { b: 'c' } }],
  ['google/protobuf/type.proto', 'google.protobuf.Field', { type_url: 'a', options: [{ value: { type_url: 'b' } }] }],
  ['google/protobuf/api.proto', 'google.protobuf.Api', { source_context: { file_name: 'a' } }],
  ['google/protobuf/descriptor.proto', 'google.protobuf.FileDescriptorProto', { message_type: [{ name: 'A' }] }],
  ['google/protobuf/field_mask.proto', 'google.protobuf.FieldMask', { paths: ['a'] }],
  ['google/type/interval.proto', 'google.type.Interval', { start_time: { seconds: 1 } }],
  ['google/type/color.proto', 'google.type.Color', { alpha: { value: 0.5 } }],
])('has the types of %s', (file, type, value) => {
  const imports = [file, 'google/protobuf/any.proto', 'google/protobuf/timestamp.proto'].map(
    (name) => `import "${name}";`,
  )
  const { roundTrip } = protobuf(proto(`${imports.join(' ')} message A { ${type} value = 1; }`))
  expect(roundTrip({ value })).toMatchObject({ value })
})

test('reads a schema that has a service, and one that only imports its messages', () => {
  const imports = { 'a.proto': proto('message A { int32 id = 1; } service S { rpc Get(other.Id) returns (A); }') }
  expect(protobuf('syntax = "proto3"; import public "a.proto";', { imports }).decode([0, 8, 7])).toEqual({ id: 7 })
})

const proto2 = (body) => `syntax = "proto2"; package test; ${body}`

test.each([
  ['unknown fields', proto('message A { int32 a = 1; }'), '0807' + '1005' + '1a01ff' + '2308012425' + '00000080'],
  ['unknown fields of a nested message', proto('message A { repeated A a = 1; }'), '0a021005'],
  ['a field of another wire type', proto('message A { int32 a = 1; }'), '0a0161'],
  ['unknown enum values', proto('enum E { Z = 0; } message A { repeated E a = 1; E b = 2; }'), '0a0205001009'],
  ['unknown proto2 enum values', proto2('enum E { X = 1; } message A { repeated E a = 1; }'), '080508010807'],
  ['defaults that are present', proto('message A { optional int32 a = 1; oneof o { string b = 2; } }'), '08001200'],
  ['proto2 defaults', proto2('message A { optional int32 a = 1 [default = 5]; optional int32 b = 2; }'), '1000'],
  ['an empty message', proto('message A { A a = 1; }'), '0a00'],
  [
    'map entries of defaults',
    proto('message A { map<string, int32> a = 1; map<bool, A> b = 2; }'),
    '0a040a001000120408001200',
  ],
  ['-0 and NaN', proto('message A { double a = 1; float b = 2; }'), '090000000000000080150000c07f'],
  ['64-bit extremes', proto('message A { uint64 a = 1; sfixed64 b = 2; }'), '08ffffffffffffffffff01110000000000000080'],
  ['a byte order mark', proto('message A { string a = 1; }'), '0a04efbbbf61'],
  ['a group', proto2('message A { optional group G = 1 { optional int32 a = 2; } }'), '0b10070c'],
  ['an extension', proto2('message A { extensions 5 to 9; } extend A { optional int32 e = 5; }'), '2807'],
  [
    'the names of Object.prototype',
    proto('message A { int32 constructor = 1; int32 toJSON = 2; string toString = 3; }'),
    '08011002',
  ],
  ['an edition', 'edition = "2023"; message A { int32 a = 1; repeated int32 b = 2; }', '080012020102'],
])('a copy keeps %s', (_, schema, hex) => {
  const { decode, encode } = protobuf(schema)
  expect(encode(structuredClone(decode(Buffer.from(`00${hex}`, 'hex')))).toString('hex', 1)).toBe(hex)
})

test('the last member of a oneof on the wire is the one that is set', () => {
  expect(protobuf(proto('message A { oneof o { int32 a = 1; int32 b = 2; } }')).decode([0, 16, 2, 8, 1])).toEqual({
    a: 1,
  })
})

test('proto2 returns an unknown enum value as its number, and rejects invalid UTF-8', () => {
  const { decode } = protobuf(proto2('enum E { X = 1; } message A { optional E a = 1; optional string b = 2; }'))
  expect(decode([0, 8, 5])).toEqual({ a: 5 })
  expect(() => decode([0, 18, 1, 0xe9])).toThrow('not valid Protobuf')
})

test('unknown fields are not written into a message of another type', () => {
  const schema = proto('message A {} message B { string b = 2; }')
  const value = protobuf(schema).decode([0, 16, 5])
  expect(value).toEqual({ $unknown: { type: 'test.A', bytes: Buffer.from([16, 5]) } })
  expect([...protobuf(schema, { message: 'test.B' }).encode(value)]).toEqual([2, 2])
})
