import { afterEach, expect, test } from '@jest/globals'
import { broadcastState, defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { testDriver } from 'millrace/testing'
import { z } from 'zod'

const Reading = z.object({ id: z.string(), ts: z.number(), vc: z.number() })
type Alert = z.infer<typeof Reading> & { threshold: number; breaches: number }

const job = defineJob('water-alerts', (env) => {
  const rules = env
    .fromSource('rules', kafkaRecordSource({ topic: 'rules', format: json(z.number()) }))
    .broadcast({ thresholds: broadcastState<string, number>() })

  env
    .fromSource('readings', kafkaSource({ topic: 'readings', format: json(Reading), deadLetterTopic: 'readings-dead' }))
    .keyBy((reading) => reading.id)
    .connect(rules)
    .process('detect', {
      state: { breaches: valueState<number>() },
      processElement(reading, { key, state, broadcast }, out: Collector<Alert>) {
        const threshold = broadcast.thresholds.get(key) ?? broadcast.thresholds.get('*') ?? 0
        if (reading.vc <= threshold) return
        const breaches = (state.breaches.value() ?? 0) + 1
        state.breaches.update(breaches)
        out.collect({ ...reading, threshold, breaches })
      },
      processBroadcastElement({ key, value }, { broadcast }) {
        if (value === null) broadcast.thresholds.remove(key ?? '*')
        else broadcast.thresholds.put(key ?? '*', value)
      },
    })
    .sinkTo('alerts', kafkaSink({ topic: 'alerts', format: json(), key: (alert) => alert.id }))
})

let driver: Awaited<ReturnType<typeof testDriver>>
afterEach(() => driver.close())

const createReading = (vc: number) => ({ id: 'ws1', ts: 1, vc })
const getAlerts = () => driver.output<Alert>('alerts').map(({ vc, threshold, breaches }) => [vc, threshold, breaches])

test('a restart replays rules and readings in their original order, and output appears once', async () => {
  driver = await testDriver(job, { parallelism: 2 })
  await driver.send('rules', { key: null, value: 30 })
  await driver.send('readings', createReading(10), createReading(40))
  await driver.checkpoint()
  await driver.send('readings', createReading(50), createReading(10))
  await driver.send('rules', { key: null, value: 8 })
  await driver.restart({ parallelism: 5 })
  await driver.send('readings', createReading(10))
  expect(getAlerts()).toEqual([
    [40, 30, 1],
    [50, 30, 2],
    [10, 8, 3],
  ])
})

test('calls that are not awaited take effect in order', async () => {
  driver = await testDriver(job)
  await Promise.all([
    driver.send('readings', createReading(5)),
    driver.send('rules', { key: 'ws1', value: 9 }),
    driver.send('readings', createReading(5)),
  ])
  expect(getAlerts()).toEqual([[5, 0, 1]])
})

test('an unknown source or sink is named, with those that exist', async () => {
  driver = await testDriver(job)
  await expect(driver.send('reading', createReading(1))).rejects.toThrow("no source 'reading'. It has: rules, readings")
  expect(() => driver.output('alert')).toThrow("no sink 'alert'. It has: alerts")
})
