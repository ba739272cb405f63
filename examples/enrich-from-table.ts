// A compacted Kafka topic as a table: each reading gets its sensor's site. What the topic holds at the start is loaded
// before any reading is joined, and the table may be larger than memory.
import { defineJob, json } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'
import { Reading } from './water-alerts/alerts.ts'

const Sensor = z.object({ site: z.string() })

export default defineJob('enrich-from-table', (env) => {
  const sensors = env.fromTable('sensors', kafkaRecordSource({ topic: 'sensors', format: json(Sensor) }))

  env
    .fromSource('readings', kafkaSource({ topic: 'readings', format: json(Reading) }))
    .keyBy((reading) => reading.id)
    .leftJoin('enrich', sensors, (reading, sensor) => ({ ...reading, site: sensor?.site ?? null }))
    .sinkTo('enriched', kafkaSink({ topic: 'enriched-readings', format: json(), key: (reading) => reading.id }))
})
