import { expect, test } from '@jest/globals'
import { json } from '../../core/formats/index.ts'
import { httpSink } from './index.ts'
import { parseRetryAfter } from './retry.ts'

test.each([
  ['2', 2000],
  ['Fri, 08 Jan 2027 12:00:30 GMT', 30_000],
  ['Fri, 08 Jan 2027 11:00:00 GMT', 0],
  ['999999999', 3_600_000],
  ['soon', undefined],
])("Retry-After: %s is %s ms by the server's clock", (header, expected) => {
  expect(parseRetryAfter(header, 'Fri, 08 Jan 2027 12:00:00 GMT')).toBe(expected)
})

test.each([
  { url: 'ftp://user:hunter2@localhost' },
  { url: 'http://user:#hunter2@localhost' },
  { headers: { authorization: 'hunter2\r\nx: y' } },
  { headers: { 'authorization: hunter2': '' } },
  { headers: new Headers({ authorization: 'hunter2' }) },
  { headers: { 'Idempotency-Key': 'hunter2' } },
])('refuses %j without repeating the secret', (options: any) => {
  const expected = { code: 'INVALID_OPTION', message: expect.not.stringContaining('hunter2') }
  expect(() => httpSink({ url: 'http://localhost', format: json(), ...options })).toThrow(
    expect.objectContaining(expected),
  )
})
