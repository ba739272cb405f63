import { once } from 'node:events'
import { createServer } from 'node:net'
import { afterEach, expect, test } from '@jest/globals'
import { json } from '../../core/formats/index.ts'
import { socketSource } from './socket-source.ts'
import { createErrorMatcher, openSource } from './test-support/harness.ts'

const cleanups = []
afterEach(() => cleanups.splice(0).forEach((cleanup) => cleanup()))

async function listen(onConnection, port = 0) {
  const server = createServer((socket) => onConnection(socket.on('error', () => {}))).listen(port, '127.0.0.1')
  cleanups.push(() => server.close())
  await once(server, 'listening')
  return { server, port: server.address().port }
}

async function findClosedPort() {
  const { server, port } = await listen(() => {})
  await once(server.close(), 'close')
  return port
}

async function open(options) {
  const source = await openSource(socketSource(options))
  cleanups.push(() => source.reader.close())
  return source
}

test('reads lines as text, and is caught up while it waits', async () => {
  const { port } = await listen((socket) => socket.write('ws1,1,40\r\n\n 30 \n'))
  const source = await open({ port })
  expect(await source.read(2)).toEqual(['ws1,1,40', '30'])
  expect([source.reader.poll(1), source.partition.caughtUp]).toEqual(['waiting', true])
})

test('logs an invalid line with its position, and continues', async () => {
  const { port } = await listen((socket) => socket.end('1\noops\n2'))
  const source = await open({ port, format: json(), reconnect: false })
  expect(await source.readAll()).toEqual([1, 2])
  expect(source.warnings).toEqual([expect.stringContaining(`line 2 from 127.0.0.1:${port}: not valid JSON`)])
})

test('waits for a server that starts later, and reconnects after a disconnect', async () => {
  const port = await findClosedPort()
  const source = await open({ port })
  await source.readUntil(() => source.warnings.length > 0)
  expect(source.warnings[0]).toContain(`nc -lk ${port}`)
  let connections = 0
  await listen((socket) => socket.end(`visit ${++connections}`), port)
  expect(await source.read(2)).toEqual(['visit 1', 'visit 2'])
})

test('logs a line that a lost connection truncated', async () => {
  let client
  const { port } = await listen((socket) => (client = socket).write('whole\nhal'))
  const source = await open({ port })
  await source.read(1)
  client.resetAndDestroy()
  expect(await source.readUntil(() => source.warnings.length > 0)).toEqual(['whole'])
  expect(source.warnings[0]).toMatch(/line 2 .* connection was lost/)
})

test('fails without a server when reconnect is false', async () => {
  const source = await open({ port: await findClosedPort(), reconnect: false })
  await expect(source.readAll()).rejects.toMatchObject(createErrorMatcher('NOT_FOUND', /ECONNREFUSED/))
})

test('rejects invalid options', () => {
  expect(() => socketSource({ port: '8888' })).toThrow(/port must be a whole number from 1 to 65535/)
  expect(() => socketSource({ port: 1, hostname: 'a' })).toThrow(/no option 'hostname'/)
})
