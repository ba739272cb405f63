import { expect, test } from '@jest/globals'
import { checkTables } from './table-checker.ts'

const [first, second] = [1, 2].map((id) => ({ id, key: 'a', bucket: 0, amount: 1, total: id }))
const topic = [first, second].map((row, offset) => ({ partition: 0, offset, value: JSON.stringify(row), headers: {} }))

test.each([
  [[], [first, second], [second]],
  [['loss'], [first], [second]],
  [['duplicate'], [first, second, second], [second]],
  [['reordering'], [second, first], [second]],
  [['loss', 'invention'], [first, second], [first]],
])('the table checker finds %j', (kinds, inserted, upserted) => {
  expect(checkTables(topic, { inserted, upserted }).map(({ kind }) => kind)).toEqual(kinds)
})
