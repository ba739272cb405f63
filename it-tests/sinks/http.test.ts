import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from '@jest/globals'
import { json, text } from 'millrace'
import { httpSink } from 'millrace/http'
import { createTopic, readCommitted, waitFor } from '../support/index.ts'
import { createRecords, groupByKey, SinkFixture } from './test-support/fixture.ts'
import { startWebhook } from './test-support/webhook.ts'

const writeTo = (options) => (input) =>
  input.keyBy(({ id }) => id).sinkTo('out', httpSink({ format: json(), retry: { backoff: 1 }, ...options }))

test('posts one record in each request, and a graceful restart repeats none', async () => {
  const webhook = await startWebhook()
  const fixture = new SinkFixture(createRecords(5, 2))
  const build = writeTo({ url: webhook.url.replace('//', '//user:p%40ss@'), headers: { 'X-Team': 'water' } })
  const job = await fixture.start(build)
  await waitFor(() => fixture.readCount === 5)
  await job.stop()
  fixture.send(...createRecords(2, 2, 5))
  await fixture.run(build)
  expect(webhook.requests.map(({ body }) => JSON.parse(body))).toEqual(fixture.records)
  expect(new Set(webhook.requests.map(({ headers }) => headers['idempotency-key'])).size).toBe(7)
  expect(webhook.requests[0].headers).toMatchObject({
    'content-type': 'application/json',
    'x-team': 'water',
    authorization: `Basic ${btoa('user:p@ss')}`,
  })
})

test('sends nothing that was not committed', async () => {
  const webhook = await startWebhook()
  const failOnLast = (record) => (record.n === 9 ? JSON.parse('not JSON') : record)
  const build = (input) => input.map(failOnLast).sinkTo('out', httpSink({ url: webhook.url, format: json() }))
  await expect(new SinkFixture(createRecords(10, 1)).run(build)).rejects.toMatchObject({ code: 'HANDLER_FAILED' })
  expect(webhook.requests).toEqual([])
})

test('concurrent batches keep the order of each key through errors, resets and timeouts', async () => {
  let [openCount, maxOpenCount] = [0, 0]
  const webhook = await startWebhook(async (_, response) => {
    const number = webhook.requests.length
    if (number === 9) return undefined
    maxOpenCount = Math.max(maxOpenCount, ++openCount)
    await sleep(number % 4)
    openCount--
    return number % 11 === 0 ? void response.destroy() : [200, 503, 200, 429, 200][number % 5]
  })
  const fixture = new SinkFixture(createRecords(600, 20))
  await fixture.run(writeTo({ url: webhook.url, batchSize: 10, concurrency: 4, timeout: '2s' }))
  expect(groupByKey(webhook.listAccepted())).toEqual(groupByKey(fixture.records))
  expect(maxOpenCount).toBeGreaterThan(1)
  expect(maxOpenCount).toBeLessThanOrEqual(4)
})

test('joins records that are not JSON with line breaks', async () => {
  const webhook = await startWebhook()
  const sink = httpSink({ url: webhook.url, format: text(), batchSize: 2 })
  await new SinkFixture(['a', 'b', 'c']).run((input) => input.sinkTo('out', sink))
  expect(webhook.requests.map(({ body }) => body)).toEqual(['a\nb\n', 'c\n'])
  expect(webhook.requests[0].headers['content-type']).toBe('text/plain; charset=utf-8')
})

test('waits for Retry-After', async () => {
  const webhook = await startWebhook((_, response) =>
    webhook.requests.length === 1 ? void response.writeHead(429, { 'retry-after': '1' }).end() : 200,
  )
  await new SinkFixture(createRecords(1, 1)).run(writeTo({ url: webhook.url }))
  const [first, second] = webhook.requests
  expect(second.time - first.time).toBeGreaterThanOrEqual(1000)
})

test('an outage bounds the backlog, and requests keep their keys and order across a crash and a rescale', async () => {
  const webhook = await startWebhook(() => (webhook.requests.length <= 10 ? 200 : 503))
  const fixture = new SinkFixture(createRecords(60_000, 16))
  const options = { url: webhook.url, batchSize: 50, concurrency: 2, maxBacklog: 500 }
  const job = await fixture.start(writeTo(options), { parallelism: 2 })
  await waitFor(() => webhook.requests.length > 40)
  expect(fixture.readCount).toBeLessThan(50_000)
  await fixture.crash(job)
  webhook.handle = () => 200
  await fixture.run(writeTo({ url: webhook.url, batchSize: 1000 }), { parallelism: 3 })

  const accepted = new Map<string, string>()
  for (const { headers, body, status } of webhook.requests)
    if (status === 200) expect(accepted.getOrInsert(headers['idempotency-key'] as string, body)).toBe(body)
  expect(groupByKey([...accepted.values()].flatMap((body) => JSON.parse(body)))).toEqual(groupByKey(fixture.records))
  for (const { headers, body } of webhook.requests)
    expect(accepted.get(headers['idempotency-key'] as string)).toBe(body)
})

test('a job stops and starts during an outage, and delivers its backlog afterwards', async () => {
  const webhook = await startWebhook(() => 503)
  const fixture = new SinkFixture(createRecords(3, 1))
  const job = await fixture.start(writeTo({ url: webhook.url }))
  await waitFor(() => webhook.requests.length > 0)
  await job.stop()
  expect(fixture.logs).toContainEqual(expect.stringMatching(/remain in the checkpoint.*"recordCount":3/))
  await expect(fixture.run((input) => input.print())).rejects.toMatchObject({ code: 'INCOMPATIBLE_STATE' })
  await fixture.start(writeTo({ url: webhook.url }))
  webhook.handle = () => 200
  await waitFor(() => webhook.listAccepted().length === 3)
  expect(webhook.listAccepted()).toEqual(fixture.records)
})

test('a refusal stops the job without revealing a secret, and a dead-letter topic then takes only that record', async () => {
  const webhook = await startWebhook(({ body, headers }, response) =>
    body.includes('"n":5')
      ? void response.writeHead(422).end(`bad n at /hook/path-secret for ${headers.authorization}`)
      : 200,
  )
  const options = {
    url: `${webhook.url}/hook/path-secret`,
    headers: { authorization: 'Bearer token-secret' },
    batchSize: 8,
  }
  const fixture = new SinkFixture(createRecords(8, 1))
  const error = await fixture.run(writeTo(options)).catch((failure) => failure)
  expect(error).toMatchObject({ code: 'OUTPUT_REFUSED', message: expect.stringMatching(/"n":5\}: HTTP 422: bad n/) })
  const deadLetterTopic = await createTopic()
  await fixture.run(writeTo({ ...options, deadLetterTopic }))
  const letters = await readCommitted(deadLetterTopic)
  expect(letters).toMatchObject([{ value: '{"id":"k0","n":5}', headers: { 'millrace-operator': 'out' } }])
  expect([...new Set(webhook.listAccepted().map(({ n }) => n))]).toEqual([0, 1, 2, 3, 4, 6, 7])
  expect(JSON.stringify([error.stack, fixture.logs, letters])).not.toContain('-secret')
})

test.each([
  [401, 'ACCESS_DENIED'],
  [302, 'REQUEST_REFUSED'],
])('the status %i stops even a job that skips refused records', async (status, code) => {
  const { url } = await startWebhook(() => status)
  await expect(new SinkFixture(createRecords(1, 1)).run(writeTo({ url, skipRefused: true }))).rejects.toMatchObject({
    code,
  })
})

test('a request counts as refused after retry.attempts', async () => {
  const webhook = await startWebhook(({ body }) => (body.includes('"n":0') ? 500 : 200))
  const fixture = new SinkFixture(createRecords(2, 1))
  await fixture.run(writeTo({ url: webhook.url, retry: { attempts: 3, backoff: 1 }, skipRefused: true }))
  expect(webhook.requests.map(({ status }) => status)).toEqual([500, 500, 500, 200])
})
