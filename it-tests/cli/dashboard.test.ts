import { once } from 'node:events'
import { request } from 'node:http'
import { afterAll, beforeAll, expect, test } from '@jest/globals'
import type { Browser } from 'playwright-core'
import { produce, getRedisUrl, startJob, waitFor, waitForCommitted, type CliProcess } from '../support/index.ts'
import { reading, setUpAlerts, type AlertsSetup } from './test-support/alerts.ts'
import { launchBrowser, waitForText } from './test-support/browser.ts'
import { jobFile, waitForLog, createTemporaryDirectory } from './test-support/cli.ts'

const MARKUP = '<img id=planted src=x>'
const cwd = createTemporaryDirectory()
let setup: AlertsSetup
let browser: Browser
let job: CliProcess
let ui: string
let metrics: string

beforeAll(async () => {
  ;[setup, browser] = await Promise.all([setUpAlerts(), launchBrowser()])
  await produce(setup.topics.rules, [{ key: MARKUP, value: '30' }])
  await produce(setup.topics.in, [reading(MARKUP, 40), reading(MARKUP, 50), reading('b', 1), '{bad'])
  const flags = { parallelism: 2, threads: 2, state: getRedisUrl(), ui: 0, metrics: 0, 'ui-hosts': 'jobs.example' }
  job = startJob(jobFile('alerts'), flags, { cwd, env: setup.env })
  ui = await waitForLog(job, /The dashboard is at ([^"]+)/)
  metrics = await waitForLog(job, /Metrics are at (\S+)\/metrics/)
  await Promise.all([waitForCommitted(setup.topics.out, 3), waitForCommitted(setup.topics.dead, 1)])
})
afterAll(() => browser.close())

async function getStatusCode(url: string, options = {}) {
  const [response] = await once(request(url, options).end(), 'response')
  return response.resume().statusCode
}

test('the dashboard is on loopback, only reads, and answers only to names that it knows', async () => {
  expect(new URL(ui).hostname).toBe('127.0.0.1')
  const requestWithHost = (host: string) => getStatusCode(`${ui}/api/rules`, { headers: { host } })
  expect(await Promise.all(['localhost:1', 'jobs.example', 'other.example'].map(requestWithHost))).toEqual([
    200, 200, 403,
  ])
  expect(await getStatusCode(`${ui}/api/rules`, { method: 'POST' })).toBe(405)
  expect((await fetch(ui)).headers.get('content-security-policy')).toContain("default-src 'none'")
})

test('the metrics address has metrics and probes, but no state or records', async () => {
  const text = await (await fetch(`${metrics}/metrics`)).text()
  const sumSeries = (series: string) =>
    text
      .split('\n')
      .filter((line) => line.startsWith(series))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0)
  expect(sumSeries('millrace_breaches_total{step="detect"')).toBe(3)
  expect(sumSeries('millrace_step_records_total{step="alerts"')).toBe(3)
  expect(sumSeries('millrace_dead_letters_total')).toBe(1)
  expect(sumSeries('millrace_warnings_total')).toBeGreaterThan(0)
  expect(sumSeries(`millrace_ready{job_name="${setup.name}"}`)).toBe(1)
  expect(text).toContain(`partition="${setup.topics.in}-1"`)
  expect(text).not.toContain('planted')
  const paths = ['/healthz', '/readyz', '/', '/api/rules', '/api/output', '/api/state?key=b']
  expect(await Promise.all(paths.map((path) => getStatusCode(metrics + path)))).toEqual([200, 200, 404, 404, 404, 404])
})

test("the page shows the job live, users' text as text, and asks nothing of any other server", async () => {
  const page = await browser.newPage()
  const errors: string[] = []
  page.on('pageerror', (error) => errors.push(error.message))
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()))
  page.on('request', (sent) => sent.url().startsWith(ui) || errors.push(sent.url()))
  await page.goto(ui)
  const waitForPanel = (id: string, text: string) => waitForText(page, `#${id}`, text)

  await waitForPanel('phase', 'running')
  await waitForPanel('tiles', 'Event time2 d ago')
  await waitForPanel('graph', 'keyBy')
  await waitForPanel('partitions', `${setup.topics.in}-0`)
  await waitForPanel('checkpoints', 'Wrote')
  await waitForPanel('problems', 'A bad record was written to')
  await waitForPanel('rules', MARKUP)
  await waitForPanel('output', `{ id: '${MARKUP}', vc: 50, breaches: 2 }`)
  await page.fill('#key', MARKUP)
  await page.keyboard.press('Enter')
  await waitForPanel('state', `detect · breaches'${MARKUP}'2`)
  await produce(setup.topics.rules, [{ key: 'late', value: '77' }])
  await waitForPanel('rules', "'late'77")
  await produce(
    setup.topics.rules,
    Array.from({ length: 150 }, (_, index) => ({ key: `rule-${index}`, value: '1' })),
  )
  await waitForPanel('rules', "'rule-149'")
  await waitForPanel('rule-count', 'newest 100 of 152')
  await page.fill('#rules-search', 'LATE')
  await waitForPanel('rules', "'late'77")
  expect(await page.locator('#planted').count()).toBe(0)
  expect(errors).toEqual([])

  expect(await job.kill('SIGTERM')).toBe(0)
  await waitForPanel('phase', 'no answer')
})

test('a key that is not in memory is looked up in Redis', async () => {
  job = startJob(jobFile('alerts'), { state: getRedisUrl(), ui: 0 }, { cwd, env: setup.env })
  const url = await waitForLog(job, /The dashboard is at ([^"]+)/)
  await waitFor(async () => (await fetch(`${url}/readyz`)).ok)
  expect(await (await fetch(`${url}/api/state?key=b`)).json()).toMatchObject([{ state: 'breaches', value: '1' }])
})
