// Copies each reading to eight keys. All copies of every fifth reading fail.
import { defineJob, json } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '' } = process.env

export default defineJob(
  name,
  (env) => {
    env
      .fromSource(
        'readings',
        kafkaSource({ topic: `${name}-in`, format: json<{ seq: number }>(), deadLetterTopic: `${name}-dead` }),
      )
      .flatMap(({ seq }) => Array.from({ length: 8 }, (_, copyIndex) => ({ seq, copyIndex })))
      .keyBy(({ copyIndex }) => copyIndex)
      .process('check', {
        processElement({ seq, copyIndex }, _, out) {
          if (seq % 5 === 0) throw new Error(`seq ${seq} is a multiple of 5`)
          if (copyIndex === 0) out.collect(seq)
        },
      })
      .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json() }))
  },
  { onError: 'dead-letter' },
)
