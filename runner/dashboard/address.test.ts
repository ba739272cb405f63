import { expect, test } from '@jest/globals'
import { isKnownHost, parseAddress } from './address.ts'

test.each([
  [8080, '127.0.0.1', 8080],
  [':8080', '127.0.0.1', 8080],
  ['0.0.0.0:9464', '0.0.0.0', 9464],
  ['[::1]:80', '::1', 80],
])('%j is an address', (given, host, port) => {
  expect(parseAddress(given, 'ui')).toMatchObject({ host, port })
})

test.each(['', 'localhost', '65536', '-1', 80.5, 'http://localhost:80'])('%j is refused', (given) => {
  expect(() => parseAddress(given, 'ui')).toThrow('ui must be a port')
})

test.each([
  ['LOCALHOST:8080', true],
  ['[::1]:8080', true],
  ['jobs.example', true],
  ['localhost.other.example', false],
  ['127.0.0.1.other.example:8080', false],
  [undefined, false],
])('the Host header %j is known: %j', (header, isKnown) => {
  expect(isKnownHost(header, ['jobs.example'])).toBe(isKnown)
})
