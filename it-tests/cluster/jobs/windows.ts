// Bounded, with two exchanges in a row: counts each sensor's readings by window, then adds up each window's counts.
import { defineJob, json, tumbling } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '' } = process.env

export default defineJob(name, (env) => {
  const readings = kafkaSource({
    topic: `${name}-in`,
    format: json<{ id: string; seq: number }>(),
    stoppingOffsets: 'latest',
  })
  env
    .fromSource('readings', readings, { timestamp: ({ seq }) => seq * 1000, maxOutOfOrderness: '1s' })
    .keyBy(({ id }) => id)
    .window(tumbling('10s'))
    .aggregate('per-sensor', { createAccumulator: () => 0, add: (_, count) => count + 1, getResult: (count) => count })
    .keyBy(({ start }) => start)
    .window(tumbling('10s'))
    .aggregate('total', { createAccumulator: () => 0, add: ({ value }, sum) => sum + value, getResult: (sum) => sum })
    .rebalance()
    .map(({ start, value }) => [start, value])
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json() }))
})
