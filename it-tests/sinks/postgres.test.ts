import { afterAll, beforeAll, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { json, toRawJson } from 'millrace'
import { postgresSink } from 'millrace/postgres'
import { z } from 'zod'
import { queryPostgres, startServices, type Services } from '../services/index.ts'
import { createTopic, createUniqueName, readCommitted } from '../support/index.ts'
import { createRecords, groupByKey, SinkFixture } from './test-support/fixture.ts'

let services: Services<'POSTGRES_URL'>
let url: string
beforeAll(async () => {
  services = await startServices({ only: ['POSTGRES_URL'] })
  url = services.env.POSTGRES_URL
})
afterAll(() => services?.stop())

const query = (text: string) => queryPostgres<any>(url, text)
const createName = () => createUniqueName('t').replace('-', '_')
const writeTo = (options) => (input) => input.sinkTo('out', postgresSink({ url, ...options }))

async function createTable(columns: string) {
  const table = createName()
  await query(`CREATE TABLE ${table} (${columns})`)
  return table
}

test('inserts every record once, in order for each key, and a restart repeats none', async () => {
  const table = await createTable('seq bigserial, id text, n int')
  const fixture = new SinkFixture(createRecords(20_000, 7))
  const build = (input) => writeTo({ table })(input.keyBy(({ id }) => id))
  await fixture.run(build, { parallelism: 3 })
  fixture.send(...createRecords(100, 7, 20_000))
  await fixture.run(build, { parallelism: 2 })
  expect(groupByKey(await query(`SELECT id, n FROM ${table} ORDER BY seq`))).toEqual(groupByKey(fixture.records))
})

test.each([
  ['inserts', undefined],
  ['upserts', ['id']],
])('%s store each type exactly', async (_, key) => {
  const domain = createName()
  await query(`CREATE DOMAIN ${domain} AS jsonb`)
  const table = await createTable(`id int PRIMARY KEY, big bigint, exact numeric(40, 10), real float8, flag boolean,
    doc jsonb, list json, raw bytea, at timestamptz, epoch timestamptz, day date, span interval, tags text[],
    grid int[][], docs jsonb[], raws bytea[], code char(3), bits bit(3), wrapped ${domain}, text_form numeric`)
  const record = {
    id: 1,
    big: 2n ** 63n - 1n,
    exact: '123456789012345678901234567890.0123456789',
    real: 0.1 + 0.2,
    flag: false,
    doc: { big: 2n ** 70n, text: 'a"\\\t\n' },
    list: [1, 'two'],
    raw: Buffer.from([0, 92, 255]),
    at: new Date('1969-12-31T23:59:59.999Z'),
    epoch: 1_800_000_000_007,
    day: '2027-02-28',
    span: 90_000,
    tags: ['a,b', '"\\', 'NULL', null, ''],
    grid: [
      [1, 2],
      [3, 4],
    ],
    docs: [[1], { a: null }],
    raws: [Uint8Array.of(1)],
    code: 'abc',
    bits: '101',
    wrapped: 'text',
    text_form: { toString: () => '1.50' },
  }
  await new SinkFixture([1]).run(writeTo({ table, key, row: () => record }))
  const [row] = await query(`SELECT *, doc::text, day::text, span::text FROM ${table}`)
  expect(JSON.parse(JSON.stringify(row))).toEqual(
    JSON.parse(
      JSON.stringify({
        ...record,
        big: '9223372036854775807',
        doc: '{"big": 1180591620717411303424, "text": "a\\"\\\\\\t\\n"}',
        epoch: new Date(record.epoch),
        span: '00:01:30',
        raws: [Buffer.of(1)],
        text_form: '1.50',
      }),
    ),
  )
})

test.each([
  ['inserts', undefined],
  ['upserts', ['id']],
])('%s store raw JSON fields as their values', async (_, key) => {
  const table = await createTable('id int PRIMARY KEY, title text, note text, tags text[], doc jsonb, list json')
  const types = { id: z.number(), title: z.string(), note: z.string().nullable(), tags: z.array(z.string()) }
  const fields = Object.entries({ ...types, doc: z.unknown(), list: z.unknown() })
  const format = json(z.object(Object.fromEntries(fields.map(([name, type]) => [name, type.transform(toRawJson)]))))
  const text = 'Köln 😀 "a"\\\t\n'
  // A repeated shape gets a compiled reader.
  const rows = Array.from({ length: 300 }, (_, id) => {
    return { id, title: text, note: null, tags: [text, 'NULL'], doc: { id, text }, list: [1.5, null] }
  })
  const records = rows
    .map((row) => Buffer.from(JSON.stringify(row)))
    .map((bytes) => format.decode(bytes, 0, bytes.length))
  expect(records.at(-1)).toMatchObject({ title: toRawJson(text) })
  await new SinkFixture(records).run(writeTo({ table, key }))
  expect(JSON.parse(JSON.stringify(await query(`SELECT * FROM ${table} ORDER BY id`)))).toEqual(rows)
})

test.each([
  ['inserts', undefined],
  ['upserts', ['i"d']],
])('%s treat names and values as text', async (_, key) => {
  const [schema, table] = [createName(), 'a.B"; DROP TABLE x; --']
  const sqlName = `${schema}."a.B""; DROP TABLE x; --"`
  await query(`CREATE SCHEMA ${schema}; CREATE TABLE ${sqlName} ("i""d" int PRIMARY KEY, "select $1" text)`)
  const generated = await fc.sample(fc.string({ unit: 'grapheme', maxLength: 80 }), { numRuns: 200, seed: 1 })
  const texts = [
    '\\.',
    '\\N',
    "'); --",
    '\r\n\t\\',
    '',
    'NULL',
    '{"a"}',
    ...generated.map((text) => text.replaceAll('\0', '')),
  ]
  const records = texts.map((text, index) => ({ 'i"d': index, 'select $1': text }))
  await new SinkFixture(records).run(writeTo({ table: `${schema}.${table}`, key }))
  expect((await query(`SELECT * FROM ${sqlName} ORDER BY 1`)).map((row) => ({ ...row }))).toEqual(records)
})

test('an upsert resets the columns that a record omits, and keeps those that the sink never writes', async () => {
  const table = await createTable("id int PRIMARY KEY, a text, b text DEFAULT 'default', notes text")
  const fixture = new SinkFixture<object>([
    { id: 1, a: 'a', b: 'b' },
    { id: 2, a: 'a' },
  ])
  await fixture.run(writeTo({ table, key: ['id'] }))
  await query(`UPDATE ${table} SET notes = 'kept'`)
  fixture.send({ id: 1 }, { id: 2, a: undefined, b: null })
  await fixture.run(writeTo({ table, key: ['id'] }))
  expect(await query(`SELECT * FROM ${table} ORDER BY id`)).toEqual([
    { id: 1, a: null, b: 'default', notes: 'kept' },
    { id: 2, a: null, b: null, notes: 'kept' },
  ])
})

test.each([
  ['fields', { total: 5 }, undefined],
  ['a single value', 5, undefined],
  ['a row function that expects a value', { sum: 5 }, ({ key, value }) => ({ ...key, total: value.sum })],
])("applies a table's changes and deletions, with %s", async (_, value, row) => {
  const table = await createTable('region text, id int, total int, PRIMARY KEY (region, id)')
  const change = (id: number, changed: unknown) => ({ key: { region: 'north', id }, value: changed })
  const fixture = new SinkFixture([change(1, value), change(2, value), change(3, value)])
  const build = (input) => writeTo({ table, key: ['region', 'id'], row })(input.toTable('totals'))
  await fixture.run(build)
  fixture.send(change(1, null), change(2, null), change(2, value), change(4, value), change(4, null))
  await fixture.run(build, { parallelism: 2 })
  expect(await query(`SELECT * FROM ${table} ORDER BY id`)).toEqual(
    [2, 3].map((id) => ({ region: 'north', id, total: 5 })),
  )
})

test('a refused row stops the job with the row and the reason, and a restart goes on once the table is fixed', async () => {
  const table = await createTable('seq bigserial, id text, n int CONSTRAINT not_13 CHECK (n <> 13)')
  const fixture = new SinkFixture(createRecords(50, 1))
  await expect(fixture.run(writeTo({ table }))).rejects.toMatchObject({
    code: 'OUTPUT_REFUSED',
    message: expect.stringMatching(/\{"id":"k0","n":"13"\}.*violates check constraint "not_13"/),
  })
  expect(await query(`SELECT count(*)::int FROM ${table}`)).toEqual([{ count: 13 }])
  await query(`ALTER TABLE ${table} DROP CONSTRAINT not_13`)
  await fixture.run(writeTo({ table }))
  expect(await query(`SELECT id, n FROM ${table} ORDER BY seq`)).toEqual(fixture.records)
})

test('a dead-letter topic unblocks a stopped job, and takes rows that cannot be encoded too', async () => {
  const table = await createTable('id varchar(3) PRIMARY KEY, n int')
  const deadLetterTopic = await createTopic()
  const fixture = new SinkFixture<object>([
    { id: 'a', n: 1 },
    { id: 'long', n: 2 },
    { id: 'b', n: 3 },
    { id: 'b', n: 0.5 },
  ])
  await expect(fixture.run(writeTo({ table, key: ['id'] }))).rejects.toThrow(/value too long/)
  fixture.send({ id: 'c', unknown: 1 }, { id: 'd\0' }, { n: 4 }, { id: 'e', n: 5 })
  await fixture.run(writeTo({ table, key: ['id'], deadLetterTopic }))
  expect(await query(`SELECT * FROM ${table} ORDER BY id`)).toEqual([
    { id: 'a', n: 1 },
    { id: 'b', n: 3 },
    { id: 'e', n: 5 },
  ])
  const letters = await readCommitted(deadLetterTopic)
  expect(letters.map(({ value, headers }) => [value, headers['millrace-reason']])).toEqual([
    ['{"id":"long","n":"2"}', expect.stringContaining('value too long')],
    ['{"id":"b","n":"0.5"}', expect.stringContaining('invalid input syntax for type integer')],
    ['{"id":"c","unknown":1}', expect.stringContaining("has no column 'unknown'")],
    ['{"id":"d\\u0000"}', expect.stringContaining('U+0000')],
    ['{"n":4}', expect.stringContaining('part of the key')],
  ])
})

test('a value that its type reports as a syntax error is a refused row', async () => {
  const table = await createTable('search tsquery')
  await new SinkFixture([{ search: 'a & &' }, { search: 'b' }]).run(writeTo({ table, skipRefused: true }))
  expect(await query(`SELECT * FROM ${table}`)).toEqual([{ search: "'b'" }])
})

test('inserts through row-level security, and skipRefused passes over what it forbids', async () => {
  const [table, role] = [await createTable('id text, n int'), createName()]
  await new SinkFixture().run(writeTo({ table }))
  await query(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'; GRANT INSERT ON ${table} TO ${role};
    ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON ${table} WITH CHECK (n % 2 = 0)`)
  const options = { table, url: url.replace(/\/\/.*@/, `//${role}:secret@`), skipRefused: true }
  const fixture = new SinkFixture(createRecords(6, 1))
  await expect(fixture.run(writeTo(options))).rejects.toMatchObject({ code: 'ACCESS_DENIED' })
  const advice = await fixture.run(writeTo(options)).catch(({ message }) => /GRANT .*/.exec(message)![0])
  await query(advice!.replace('<user>', role))
  await fixture.run(writeTo(options))
  expect(await query(`SELECT n FROM ${table} ORDER BY n`)).toEqual([{ n: 0 }, { n: 2 }, { n: 4 }])
})

test('checks the server, the table and the key at start-up, and reveals no password', async () => {
  const table = await createTable('id int, n int')
  const cases = [
    [{ table: 'missing' }, 'NOT_FOUND', /no table 'missing'/],
    [{ table, key: ['ID'] }, 'INVALID_OPTION', /no column 'ID'. It has: id, n/],
    [{ table, key: ['id'] }, 'INVALID_OPTION', /CREATE UNIQUE INDEX/],
    [{ table, url: url.replace(/:[^:]*@/, ':hunter2@') }, 'ACCESS_DENIED', /password authentication failed/],
    [{ table, url: url.replace(/\/[^/]*$/, '/absent') }, 'NOT_FOUND', /database "absent"/],
  ] as const
  for (const [options, code, message] of cases) {
    const fixture = new SinkFixture([{ id: 1 }])
    const error = await fixture.run(writeTo(options)).catch((failure) => failure)
    expect(error).toMatchObject({ code, message: expect.stringMatching(message) })
    expect([fixture.readCount, `${error.stack}${error.cause}${fixture.logs.join()}`.includes('hunter2')]).toEqual([
      0,
      false,
    ])
  }
})
