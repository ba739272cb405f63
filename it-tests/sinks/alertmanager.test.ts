import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { alertmanagerSink } from 'millrace/http'
import { startServices, type Services } from '../services/index.ts'
import { waitFor } from '../support/index.ts'
import { SinkFixture } from './test-support/fixture.ts'

let services: Services<'ALERTMANAGER_URL'>
let url: string
beforeAll(async () => {
  services = await startServices({ only: ['ALERTMANAGER_URL'] })
  url = services.env.ALERTMANAGER_URL
})
afterAll(() => services?.stop())

const writeTo =
  (options = {}) =>
  (input) =>
    input.sinkTo('out', alertmanagerSink({ url, resendInterval: 100, ...options }))

function createAlert(ruleId: string, id: string, status: string, fields = {}) {
  return {
    ruleId,
    ruleVersion: 'v1',
    status,
    group: { 'site.id': id },
    time: Date.now(),
    value: 31,
    labels: { severity: 'critical' },
    ...fields,
  }
}

/** Returns the firing alerts of a rule, sorted by site. */
async function listAlerts(ruleId: string): Promise<any[]> {
  const alerts: any = await (await fetch(`${url}/api/v2/alerts?filter=alertname="${ruleId}"`)).json()
  return alerts.sort((a, b) => a.labels.site_id.localeCompare(b.labels.site_id))
}

const waitForAlerts = (ruleId: string, count: number) =>
  waitFor(() => listAlerts(ruleId).then((alerts) => alerts.length === count && alerts))

/** Waits until Alertmanager has received each of the rule's firing alerts after `time`, and returns them. */
const waitForRenewal = (ruleId: string, time: number) =>
  waitFor(async () => {
    const alerts = await listAlerts(ruleId)
    return alerts.length > 0 && alerts.every(({ updatedAt }) => Date.parse(updatedAt) > time) && alerts
  })

test('shows alerts, keeps them past the resolve timeout and across a crash and a rescale, and resolves them', async () => {
  const fixture = new SinkFixture()
  const sites = ['a', 'b', 'c', 'd', 'e', 'f']
  const job = await fixture.start(writeTo(), { parallelism: 2 })
  const time = Date.now() - 60_000
  fixture.send(...sites.map((site) => createAlert(fixture.name, site, 'firing', { time })))
  const [first] = await waitForAlerts(fixture.name, 6)
  expect(first).toMatchObject({
    labels: { alertname: fixture.name, site_id: 'a', severity: 'critical' },
    annotations: { value: '31' },
    startsAt: new Date(time).toISOString(),
  })
  // The server's resolve_timeout is 1 s.
  expect(await waitForRenewal(fixture.name, Date.now() + 1500)).toHaveLength(6)

  await fixture.crash(job)
  await fixture.start(writeTo(), { parallelism: 3 })
  expect(await waitForRenewal(fixture.name, Date.now())).toHaveLength(6)
  // The rule's labels have been edited since it fired, and the event time is ahead of the server's clock.
  const changes = { labels: { severity: 'warning' }, time: Date.now() + 3_600_000 }
  fixture.send(...sites.slice(1).map((site) => createAlert(fixture.name, site, 'resolved', changes)))
  await waitForAlerts(fixture.name, 1)
  expect(await waitForRenewal(fixture.name, Date.now() + 300)).toMatchObject([{ labels: { site_id: 'a' } }])
})

test('the match of a sequence rule expires, while a firing alert is renewed', async () => {
  const fixture = new SinkFixture()
  await fixture.start(writeTo({ expiresAfter: '3s' }))
  fixture.send(
    createAlert(fixture.name, 'a', 'firing'),
    createAlert(fixture.name, 'b', 'firing', { ruleVersion: 'seq-1' }),
  )
  await waitForAlerts(fixture.name, 2)
  expect(await waitForAlerts(fixture.name, 1)).toMatchObject([{ labels: { site_id: 'a' } }])
})

test('a wrong path stops the job, and its alert is delivered once the URL is corrected', async () => {
  const fixture = new SinkFixture()
  fixture.send(createAlert(fixture.name, 'a', 'firing'))
  await expect(fixture.run(writeTo({ url: `${url}/wrong`, skipRefused: true }))).rejects.toMatchObject({
    code: 'NOT_FOUND',
  })
  await fixture.run(writeTo({ url: `${url}/api/v2/alerts` }))
  expect(await listAlerts(fixture.name)).toHaveLength(1)
})
