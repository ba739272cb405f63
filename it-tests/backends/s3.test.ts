import { once } from 'node:events'
import { createServer } from 'node:http'
import { inspect } from 'node:util'
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals'
import { s3Storage } from 'millrace/s3'
import { storageConformance } from '../../state/conformance/index.ts'
import { openStorage } from '../../state/storage/open.ts'
import { findFreePort, startS3 } from '../services/index.ts'
import { startFaultProxy, createUniqueName } from '../support/index.ts'
import { stopAfterTest } from './test-support/stores.ts'

const BYTES = Buffer.from('bytes')
let server

beforeAll(async () => void (server = await startS3()))
afterAll(() => server.stop())

const descriptor = (options?) =>
  s3Storage({ url: `s3://${server.bucket}/${createUniqueName()}/a b+é`, ...server.connection, ...options })

async function open(options?) {
  const storage = await openStorage(descriptor(options))
  stopAfterTest({ stop: () => storage.close() })
  return storage
}

/**
 * Starts a stub server that replies to every request with the status, or status and S3 error code, that `answer`
 * returns.
 */
async function startStubServer(answer) {
  const stub = createServer((request, response) =>
    request.resume().on('end', () => {
      const [status, code] = [answer(request)].flat()
      response.writeHead(status).end(code && `<Error><Code>${code}</Code><Message>Refused.</Message></Error>`)
    }),
  )
  await once(stub.listen(0, '127.0.0.1'), 'listening')
  stopAfterTest({ stop: async () => void stub.close() })
  return `http://127.0.0.1:${stub.address().port}`
}

describe('conformance', () => {
  for (const { name, run } of storageConformance(descriptor)) test(name, run)
})

test('a creation whose reply was lost finds its own object', async () => {
  const proxy = stopAfterTest(await startFaultProxy(Number(new URL(server.connection.endpoint).port)))
  const storage = await open({ endpoint: `http://${proxy.address}` })
  await storage.create('earlier', BYTES)
  const statuses = []
  proxy.intercept((chunk, direction) => {
    const status = direction === 'reply' && /^HTTP\/1.1 ([2-5]\d\d)/.exec(chunk.toString())?.[1]
    return status && statuses.push(status) === 1 ? 'cut' : 'pass'
  })
  expect(await storage.create('file', BYTES)).toBe(true)
  expect(statuses).toEqual(['200', '412', '200'])
})

test.each([
  ['ignores', 200],
  ['does not implement', 501],
])('a server that %s the condition is rejected', async (_, status) => {
  const paths = []
  const storage = await open({ endpoint: await startStubServer(({ url }) => paths.push(url) && status) })
  await expect(storage.create('manifest', BYTES)).rejects.toThrow('If-None-Match')
  expect(paths.join()).not.toContain('manifest')
})

test('a write that conflicts with a concurrent one is retried', async () => {
  const probe = [200, 412, 204]
  const statuses = [...probe, 409, 200]
  const storage = await open({ endpoint: await startStubServer(() => statuses.shift()) })
  expect(await storage.create('file', BYTES)).toBe(true)
  expect(statuses).toEqual([])
})

test('a missing bucket is an error, not an empty storage', async () => {
  const storage = await open({ url: 's3://no-such-bucket' })
  await expect(storage.list('')).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await expect(storage.read('file')).rejects.toMatchObject({ code: 'NOT_FOUND' })
})

test('a wrong secret is rejected, and not shown', async () => {
  const storage = await open({ credentials: { ...server.connection.credentials, secretAccessKey: 'hunter2' } })
  const error = await storage.list('').catch((error) => error)
  expect(error.code).toBe('ACCESS_DENIED')
  expect(inspect(error)).not.toContain('hunter2')
})

test('a server that is down gives an error that names the file', async () => {
  const storage = await open({ endpoint: `http://127.0.0.1:${await findFreePort()}` })
  await expect(storage.read('file')).rejects.toMatchObject({
    code: 'UNREACHABLE',
    message: expect.stringMatching(/s3:.*\/file: .*ECONNREFUSED/),
  })
})

test.each([
  [503, 'UNREACHABLE'],
  [400, 'STORAGE_FAILED'],
])('the status %i is %s', async (status, code) => {
  const storage = await open({ endpoint: await startStubServer(() => status) })
  await expect(storage.list('')).rejects.toMatchObject({ code })
})

test('a write that gets RequestTimeout is retried', async () => {
  const answers = [200, 412, 204, [400, 'RequestTimeout'], 200]
  const storage = await open({ endpoint: await startStubServer(() => answers.shift()) })
  expect(await storage.create('file', BYTES)).toBe(true)
  expect(answers).toEqual([])
})

test.each([
  ['RequestTimeout', 'UNREACHABLE'],
  ['IncompleteBody', 'UNREACHABLE'],
  ['ExpiredToken', 'ACCESS_DENIED'],
])('a persistent 400 %s is named, as %s', async (name, code) => {
  const storage = await open({ endpoint: await startStubServer(() => [400, name]) })
  await expect(storage.create('file', BYTES)).rejects.toMatchObject({ code, message: expect.stringContaining(name) })
})
