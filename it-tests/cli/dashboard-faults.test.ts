// The dashboard of a job that is in trouble. SCREENSHOT_DIRECTORY may name a directory for screenshots.
import { afterAll, beforeAll, expect, test } from '@jest/globals'
import type { Browser, Page } from 'playwright-core'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import { produce, startJob, waitFor, withAdmin } from '../support/index.ts'
import { reading, setUpAlerts, type AlertsSetup } from './test-support/alerts.ts'
import { launchBrowser, saveScreenshot, waitForText } from './test-support/browser.ts'
import { createTemporaryDirectory, jobFile, waitForLog } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
let browser: Browser
let kafka: KafkaCluster

beforeAll(async () => {
  ;[browser, kafka] = await Promise.all([launchBrowser(), startKafka()])
})
afterAll(() => Promise.all([browser.close(), kafka.stop()]))

function sendReadings({ topics, env }: AlertsSetup, count: number) {
  const readings = Array.from({ length: count }, (_, index) => reading(`sensor-${index % 1500}`, index))
  return produce(topics.in, readings, { brokers: env.MILLRACE_BROKERS })
}

async function openDashboard(job: ReturnType<typeof startJob>) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } })
  await page.goto(await waitForLog(job, /The dashboard is at ([^"]+)/))
  return page
}

/** The end offsets less the offsets of the job's consumer group, as any lag tool computes it. */
function fetchBrokerLag({ name, topics, env }: AlertsSetup) {
  return withAdmin(env.MILLRACE_BROKERS, async (admin) => {
    const ends = await admin.fetchTopicOffsets(topics.in)
    const [{ partitions }] = await admin.fetchOffsets({ groupId: name, topics: [topics.in] })
    const sumOffsets = (entries: { offset: string }[]) =>
      entries.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0)
    return sumOffsets(ends) - sumOffsets(partitions)
  })
}

/** The group's offsets trail the job by a few seconds of its 400 records a second, and the tile is rounded. */
function waitForBrokerLag(page: Page, setup: AlertsSetup, minLag: number) {
  return waitFor(async () => {
    const shown = Number(/^([\d.]+)K$/.exec((await page.textContent('.tile:nth-child(2) strong'))!)![1]) * 1000
    const expected = await fetchBrokerLag(setup)
    expect(shown).toBeGreaterThan(minLag)
    expect(Math.abs(shown - expected)).toBeLessThan(3000)
    return true
  })
}

const fetchMetrics = async (page: Page) => (await fetch(`${page.url()}metrics`)).text()

/** The lowest contrast ratio of WCAG among the badges and notices, whose backgrounds are translucent. */
function measureLowestContrast(page: Page) {
  return page.evaluate<number>(`(() => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true })
    const getLuminance = (colours) => {
      for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1) }
      const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4)
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
    }
    const listBackgrounds = (element) =>
      element ? [...listBackgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : []
    const samples = ['good', 'warn', 'bad', 'neutral', ''].flatMap((tone) =>
      ['header', 'section'].map((parent) =>
        document.querySelector(parent).appendChild(Object.assign(document.createElement('span'), { className: 'badge ' + tone })),
      ),
    )
    const ratios = [...document.querySelectorAll('.badge, #phase, #notice p, small')].map((element) => {
      const ratio = getLuminance([getComputedStyle(element).color]) / getLuminance(listBackgrounds(element))
      return Math.max(ratio, 1 / ratio)
    })
    for (const sample of samples) sample.remove()
    return Math.min(...ratios)
  })()`)
}

test.concurrent('a slow handler, a backlog, dead letters and a broker outage are shown as they are', async () => {
  const setup = await setUpAlerts(kafka.brokers)
  await sendReadings(setup, 1)
  const job = startJob(jobFile('slow-operator'), { parallelism: 2, threads: 2, ui: 0 }, { cwd, env: setup.env })
  const page = await openDashboard(job)
  await waitForText(page, '#phase.good', 'running')
  expect(await page.locator('.bottleneck').count()).toBe(0)

  await produce(setup.topics.in, ['{bad', reading('a', 'high')], { brokers: kafka.brokers, partition: 1 })
  await waitForText(page, '#dead-letters', new RegExp(`${setup.topics.in}-1, offset \\d+readings.*vc`))
  await waitForText(page, '#phase.warn', 'dead letters')

  await sendReadings(setup, 150_000)
  await waitForText(page, '.bottleneck', /^scorebottleneck.*busy (8\d|9\d|100)%/)
  expect(await page.textContent('.step[title^=count]')).toMatch(/busy 1?\d%/)
  await waitForBrokerLag(page, setup, 100_000)
  // The source's buffers are full, so it does not fetch these.
  await sendReadings(setup, 60_000)
  await waitForBrokerLag(page, setup, 160_000)
  await waitForText(page, '#tiles', /rising by .*not catching up/)
  const metrics = await fetchMetrics(page)
  expect(metrics).toMatch(/^millrace_step_bottleneck\{step="score".* 1$/m)
  expect(metrics).toMatch(/^millrace_issue\{kind="falling_behind".* 1$/m)
  await saveScreenshot(page, 'backlog')

  await page.fill('#key', 'sensor-7')
  await page.keyboard.press('Enter')
  const firstState = await waitForText(page, '#state', "count · total'sensor-7'")
  await waitFor(async () => (await page.textContent('#state')) !== firstState)

  await page.locator('.tile:nth-child(1) small').selectText()
  await waitFor(() => page.isVisible('#paused-sign'))
  const checkpointTile = await page.textContent('.tile:nth-child(3)')
  await waitFor(async () => (await page.textContent('.tile:nth-child(3)')) !== checkpointTile)
  await page.evaluate('getSelection().empty()')
  await waitFor(() => page.isHidden('#paused-sign'))

  await kafka.kill(1)
  await waitForText(page, '#phase.bad', 'source unreachable')
  await waitForText(page, '.tile:nth-child(2) strong', 'unknown')
  await waitFor(async () => (await page.locator('#partitions .badge.bad').count()) === 2)
  expect(await page.locator('.good').count()).toBe(0)
  expect(await fetchMetrics(page)).toMatch(/^millrace_healthy.* 0$/m)
  expect(await fetchMetrics(page)).not.toMatch(/^millrace_(partition_)?lag_records/m)
  await saveScreenshot(page, 'outage')

  await page.setViewportSize({ width: 375, height: 700 })
  await waitFor(() => page.isVisible('.operator-list'))
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375)
  expect(await page.evaluate("document.getElementById('dead-letters').scrollWidth")).toBeLessThan(320)
  for (const colorScheme of ['light', 'dark'] as const) {
    await page.emulateMedia({ colorScheme })
    expect(await measureLowestContrast(page)).toBeGreaterThanOrEqual(4.5)
  }
  await saveScreenshot(page, 'phone')

  await job.kill()
  await waitForText(page, '#phase.bad', 'no answer')
  const lastCheckpoint = await waitForText(page, '.tile:nth-child(3)', 'Last known checkpoint')
  await waitFor(async () => (await page.textContent('.tile:nth-child(3)')) !== lastCheckpoint)
  await waitForText(page, '#state', 'Unknown')
})

test.concurrent('a member of a cluster shows the lag and checkpoints of the whole job, and a slow mapAsync', async () => {
  const setup = await setUpAlerts()
  await sendReadings(setup, 60_000)
  const flags = { cluster: true, parallelism: 2, threads: 1, param: 'slow=async' } as const
  const member = startJob(jobFile('slow-operator'), { ...flags, ui: 0 }, { cwd, env: setup.env })
  const otherMember = startJob(jobFile('slow-operator'), flags, { cwd, env: setup.env })
  const page = await openDashboard(member)
  await waitForText(page, '#checkpoints', `pid ${otherMember.pid}`)
  await waitForText(page, '#checkpoints', 'this member')
  await waitForText(page, '.bottleneck', /^mapAsync.*busy (8\d|9\d|100)%backpressure \d%/)
  await waitForBrokerLag(page, setup, 35_000)
  await waitForText(page, '#tiles', /Lag of the job.*falling by .*caught up in \d+ (min|s)/)

  await page.fill('#statistics-search', 'SENSOR-1')
  await waitForText(page, '#statistics-title', /Sensor statistics[1-9]\d* of \d+ match/)
  const metrics = await fetchMetrics(page)
  expect(metrics).toMatch(/^millrace_sensor_readings_total\{step="count",sensor="sensor-\d+".* \d+$/m)
  expect(metrics).toMatch(/^millrace_sensors\{step="count".* \d+$/m)
  await saveScreenshot(page, 'cluster')
  await Promise.all([member.kill(), otherMember.kill()])
})
