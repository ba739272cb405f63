// Counts each sensor's readings by window. It declares that its input is partitioned by the sensor.
import { count, defineJob, json, sideOutput, tumbling } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '', PARTITION_COUNT: partitionCount = 3 } = process.env

interface Reading {
  id: string
  time: number
}

export default defineJob(name, (env) => {
  const late = sideOutput<Reading>('late')
  const partitionedBy = { partitionCount: Number(partitionCount) }
  const counts = env
    .fromSource('readings', kafkaSource({ topic: `${name}-in`, format: json<Reading>(), discoveryInterval: 200 }), {
      timestamp: ({ time }) => time,
      idleTimeout: Number(process.env['IDLE_TIMEOUT_MS'] ?? 3_600_000),
    })
    .keyBy(({ id }) => id, { partitionedBy })
    .window(tumbling('10s'), { lateData: late })
    .aggregate('count', count())
  counts
    .map(({ key, start, value }) => `${key} ${start / 1000}: ${value}`)
    .union(counts.getSideOutput(late).map(({ id, time }) => `${id} ${time / 1000}: late`))
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json() }))
})
