import { bytes, defineJob, json, valueState, type Collector, type Format } from 'millrace'
import { kafkaRecordSource, kafkaSink, type KafkaRecord } from 'millrace/kafka'
import { avro, jsonSchema, protobuf } from 'millrace/schema-registry'

type Copied = KafkaRecord<unknown, Uint8Array>

const FORMATS: Record<string, () => Format<unknown>> = {
  json: () => json(),
  avro: () => avro(),
  protobuf: () => protobuf({ typeField: 'type' }),
  jsonSchema: () => jsonSchema(),
}
const copies = JSON.parse(process.env.COPIES!) as { format: string; input: string; output: string }[]

export default defineJob(process.env.JOB!, (env) => {
  for (const { format, input, output } of copies) {
    const formats = { format: FORMATS[format]!(), keyFormat: bytes() }
    env
      .fromSource(`${format}-input`, kafkaRecordSource({ topic: input, ...formats, stoppingOffsets: 'latest' }))
      .keyBy((record) => record.offset)
      .process(`${format}-store`, {
        state: { last: valueState<Copied>() },
        processElement(record, { state }, out: Collector<Copied>) {
          state.last.update(record)
          out.collect(state.last.value()!)
        },
      })
      .sinkTo(
        `${format}-output`,
        kafkaSink({
          topic: output,
          ...formats,
          key: (record: Copied) => record.key,
          value: (record) => record.value,
          headers: (record) => record.headers,
        }),
      )
  }
})
