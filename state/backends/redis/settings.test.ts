import { expect, test } from '@jest/globals'
import { redisBackend } from './index.ts'

const getSettings = (url, options?) => redisBackend({ url, ...options }).options

test('a URL names the hosts of each topology, with default ports', () => {
  expect(getSettings(' redis://[::1]/3\n').address).toMatchObject({ hosts: [{ host: '::1', port: 6379 }], db: 3 })
  expect(getSettings('redis+cluster://a:7000,b').address).toMatchObject({
    topology: 'cluster',
    hosts: [
      { host: 'a', port: 7000 },
      { host: 'b', port: 6379 },
    ],
  })
  expect(getSettings('rediss+sentinel://a/main/2?sentinelPassword=x+y')).toMatchObject({
    address: { topology: 'sentinel', hosts: [{ host: 'a', port: 26379 }], masterName: 'main', db: 2 },
    sentinelPassword: 'x+y',
    tls: {},
  })
})

test('credentials are decoded, are overridden by options, and are omitted from the description', () => {
  const url = 'redis://me:p@ss%2F@host:1/0?keyPrefix=x:'
  expect(getSettings(url)).toMatchObject({ username: 'me', password: 'p@ss/', keyPrefix: 'x:' })
  expect(getSettings(url, { password: 'other' }).password).toBe('other')
  expect(redisBackend({ url }).description).toBe('redis://host:1/0')
})

test.each([
  'host:6379',
  'http://:hunter2@host',
  'redis://:hunter2/x@host',
  'redis://:hunter2#@host',
  'redis://:hunter2%@host',
  'redis://:hunter2',
  'redis://host:99999',
  'redis://a,b',
  'redis://host/db',
  'redis://host?pasword=hunter2',
  'redis://host?ca=/no/such/file',
  'redis+sentinel://host',
  'redis+cluster://host/1',
  undefined,
])('%s is rejected without showing the password', (url) => {
  expect(() => redisBackend({ url })).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.not.stringContaining('hunter2') }),
  )
})

test('a misspelt option is rejected', () => {
  expect(() => getSettings('redis://host', { prefix: 'x' })).toThrow("no option 'prefix'")
  expect(() => getSettings('redis://host', { tls: { authority: 'x' } })).toThrow("no option 'authority'")
})
