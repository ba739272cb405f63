// Whole jobs over a file's worth of readings, against plain computations. SENSOR_READINGS may name a file of
// `{ id, ts, vc }` lines to use in place of the generated ones.
import { expect, test } from '@jest/globals'
import { getKafkaBrokers, produce, readCommitted, getRedisUrl, startJob, waitFor } from '../support/index.ts'
import { loadSensorReadings, type SensorReading } from '../support/sensor-readings.ts'
import { Deployment } from './test-support/deployment.ts'

const HOUR_MS = 3_600_000
const THRESHOLDS = { '*': 80, machine_temperature: 100, TravelTime_387: 1000, TravelTime_451: 1000 }

const readings = loadSensorReadings()

const send = (job: Deployment, part: SensorReading[]) =>
  produce(
    job.topics.readings,
    part.map((reading) => ({ key: reading.id, value: JSON.stringify(reading) })),
  )
const sortBySensor = <T extends { id: string }>(records: T[]) => records.toSorted((a, b) => a.id.localeCompare(b.id))

test.concurrent('three kills and rescales leave each alert once, and a rule takes effect with no restart', async () => {
  const job = await Deployment.create(getRedisUrl())
  await produce(
    job.topics.rules,
    Object.entries(THRESHOLDS).map(([key, value]) => ({ key, value: String(value) })),
  )
  const breaches: Record<string, number> = {}
  const expected = readings.flatMap((reading) => {
    const threshold = THRESHOLDS[reading.id] ?? THRESHOLDS['*']
    if (reading.vc <= threshold) return []
    return { ...reading, threshold, breaches: (breaches[reading.id] = (breaches[reading.id] ?? 0) + 1) }
  })

  const size = Math.ceil(readings.length / 7)
  const unsent = [...readings]
  for (const parallelism of [4, 2, 3]) {
    job.start({ parallelism })
    await Promise.all([job.waitForLog(/Started|Resumed/), send(job, unsent.splice(0, size))])
    await send(job, unsent.splice(0, size))
    await job.process.kill()
  }
  await send(job, unsent)
  job.start({ parallelism: 1 })
  await waitFor(async () => (await job.readAlerts()).length >= expected.length)

  await produce(job.topics.rules, [{ key: 'newcomer', value: '-5' }])
  const alerts = await waitFor(async () => {
    await send(job, [{ id: 'newcomer', ts: 0, vc: 0 }])
    const all = await job.readAlerts()
    return all.some(({ id }) => id === 'newcomer') && all
  })
  expect(sortBySensor(alerts.filter(({ id }) => id !== 'newcomer'))).toEqual(sortBySensor(expected))
})

test.concurrent('hourly means equal those of a plain computation', async () => {
  const job = await Deployment.create()
  await send(job, readings)
  const flags = { brokers: getKafkaBrokers(), checkpoints: job.checkpoints, parallelism: 3 }
  const hourly = startJob('it-tests/exactly-once/test-support/hourly-job.mjs', flags, { env: { JOB_NAME: job.name } })
  expect({ code: await hourly.exited, log: hourly.stderr }).toMatchObject({ code: 0 })

  const values: Record<string, number[]> = {}
  for (const { id, ts, vc } of readings) (values[`${id} ${ts - (ts % HOUR_MS)}`] ??= []).push(vc)
  const expected = Object.entries(values).map(([hour, all]) => `${hour} ${all.reduce((a, b) => a + b) / all.length}`)
  const means = (await readCommitted(job.topics.alerts)).map(({ value }) => JSON.parse(value!))
  expect(means.map(({ key, start, value }) => `${key} ${start} ${value}`).toSorted()).toEqual(expected.toSorted())
})
