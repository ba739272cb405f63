import { expect, test } from '@jest/globals'
import { cloneRecord } from './clone-record.ts'

test('a clone keeps what toJSON returned, and does not change with the original', () => {
  class User {
    #name = 'ann'
    password = 'secret'
    self = this
    toJSON() {
      return { name: this.#name }
    }
  }
  const record = { user: new User(), link: new URL('https://example.com/'), at: new Date(0), levels: [1] }
  const expected = JSON.stringify(record)
  const clone = cloneRecord(record)
  record.levels.push(2)
  record.at.setTime(1)
  expect(JSON.stringify(clone)).toBe(expected)
})

test('a clone keeps bytes, bigints and __proto__ fields', () => {
  const createRecord = () => ({ bytes: Buffer.from([0xff]), id: 2n ** 63n, ['__proto__']: [null, -0] })
  const record = createRecord()
  const clone = cloneRecord(record)
  record.bytes[0] = 0
  expect(Object.entries(clone)).toEqual(Object.entries(createRecord()))
})
