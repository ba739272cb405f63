// Reads a topic of the same name on the job's cluster and on $OTHER_BROKERS, and writes to the latter.
import { defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '', OTHER_BROKERS: otherBrokers = '' } = process.env

export default defineJob(
  name,
  (env) => {
    const kafka = { brokers: otherBrokers.split(',') }
    const input = { topic: `${name}-in`, format: json<string>(), deadLetterTopic: `${name}-dead` }
    env
      .fromSource('home', kafkaSource(input))
      .union(env.fromSource('other', kafkaSource({ ...input, kafka })))
      .keyBy((word) => word)
      .process('count', {
        state: { count: valueState<number>() },
        processElement(word, { state }, out: Collector<string>) {
          if (word.startsWith('throw')) throw new Error('The handler rejects this word')
          const count = (state.count.value() ?? 0) + 1
          state.count.update(count)
          out.collect(`${word} ${count}`)
        },
      })
      .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json(), kafka }))
  },
  { onError: 'dead-letter' },
)
