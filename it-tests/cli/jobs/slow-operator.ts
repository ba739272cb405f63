// A job with one slow operator among fast ones: a chained handler, or with --param slow=async a mapAsync.
import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob, json, valueState } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'

const name = process.env.JOB_NAME!
const Reading = z.object({ id: z.string(), vc: z.number() })
const DELAY_MS = 5

function blockThread(durationMs: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs)
}

export default defineJob(name, (env) => {
  const source = kafkaSource({ topic: `${name}-in`, format: json(Reading), deadLetterTopic: `${name}-dead` })
  const readings = env.fromSource('readings', source)
  const enriched =
    env.params.slow === 'async'
      ? readings.mapAsync((reading) => sleep(DELAY_MS, reading), { concurrency: 1 })
      : readings
  const counts = new Map<string, number>()
  enriched
    .keyBy((reading) => reading.id)
    .process('count', {
      state: { total: valueState<number>() },
      open({ gauge, registerStatistics }) {
        gauge('sensors', () => counts.size)
        registerStatistics({
          name: 'sensor',
          columns: { readings: 'counter' },
          collect: () => counts.entries().map(([id, count]) => [id, { readings: count }]),
        })
      },
      processElement(reading, { state }, out) {
        state.total.update((state.total.value() ?? 0) + 1)
        counts.set(reading.id, (counts.get(reading.id) ?? 0) + 1)
        out.collect(reading)
      },
    })
    .process('score', {
      processElement(reading, _, out) {
        if (env.params.slow !== 'async') blockThread(DELAY_MS)
        out.collect(reading)
      },
    })
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json() }))
})
