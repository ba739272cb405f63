import { expect, test } from '@jest/globals'
import { toRawJson } from '../../core/formats/json/to-raw-json.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import { parseRows } from './copy-text.ts'
import { RecordEncoder } from './record-encoder.ts'
import { RowEncoder } from './row-encoder.ts'

test('a raw value is written as the value itself', () => {
  const types = { id: 'int4', title: 'text', note: 'text', tags: 'text[]', labels: 'text[]', body: 'jsonb' }
  const columns = Object.entries(types).map(([name, sqlType]) => {
    const scalarType = sqlType.replace('[]', '')
    return [name, { name, sqlType, scalarType, isArray: scalarType !== sqlType }] as const
  })
  const table = { columns: new Map(columns) } as any
  const encoder = new RecordEncoder({ key: ['id'] } as any, table, new RowEncoder(table, ['id'], new Set()))
  const row = {
    id: toRawJson(1),
    title: toRawJson('a "b"'),
    note: toRawJson(null),
    tags: toRawJson(['c']),
    labels: [toRawJson('d'), toRawJson(null)],
    body: toRawJson({ id: 2n ** 63n }),
  }
  const records = [row, toRawJson(row), { key: 1, value: toRawJson(row) }]
  const out = new ByteWriter()
  for (const record of records) encoder.encode(record, out)
  const expected = ['1', 'a "b"', null, '{"c"}', '{"d",NULL}', '{"id":9223372036854775808}']
  expect(parseRows(out.view())).toEqual(records.map(() => expected))
})
