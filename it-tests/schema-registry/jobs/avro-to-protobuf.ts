import { defineJob } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { avro, protobuf } from 'millrace/schema-registry'

const { JOB, READINGS, TOTALS, DEAD } = process.env as Record<'JOB' | 'READINGS' | 'TOTALS' | 'DEAD', string>
const schema = 'syntax = "proto3"; message Total { string id = 1; int64 level = 2; }'

export default defineJob(JOB, (env) => {
  const format = avro<{ id: string; level: bigint }>({ longs: 'bigint' })
  env
    .fromSource('readings', kafkaSource({ topic: READINGS, format, deadLetterTopic: DEAD, stoppingOffsets: 'latest' }))
    .keyBy((reading) => reading.id)
    .reduce('total', (a, b) => ({ id: a.id, level: a.level + b.level }))
    .sinkTo('totals', kafkaSink({ topic: TOTALS, format: protobuf({ schema, schemaId: 'header' }) }))
})
