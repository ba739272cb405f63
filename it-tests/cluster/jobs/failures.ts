// Counts the readings of each sensor, fails on every tenth, and reports each sensor's count at each rule.
import { defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '' } = process.env

export interface Report {
  id: string
  count: number
  seq?: number
  rule?: number
}

export default defineJob(
  name,
  (env) => {
    const createSource = <T>(suffix: string): ReturnType<typeof kafkaSource<T>> =>
      kafkaSource({ topic: `${name}-${suffix}`, format: json<T>(), deadLetterTopic: `${name}-dead` })
    env
      .fromSource('readings', createSource<{ id: string; seq: number }>('in'))
      .keyBy(({ id }) => id)
      .connect(env.fromSource('rules', createSource<number>('rules')).broadcast())
      .process('count', {
        state: { count: valueState<number>() },
        processElement({ id, seq }, { state }, out: Collector<Report>) {
          const count = (state.count.value() ?? 0) + 1
          state.count.update(count)
          out.collect({ id, seq, count })
          if (seq % 10 === 0) throw new Error(`seq ${seq} is a multiple of 10`)
        },
        processBroadcastElement(rule, ctx) {
          ctx.applyToKeyedState(rule)
          if (rule < 0) throw new Error('the rule is negative')
        },
        processKeyedState: (rule: number, { key, state }, out) =>
          out.collect({ id: key, rule, count: state.count.value()! }),
      })
      .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json(), key: ({ id }) => id }))
  },
  { onError: 'dead-letter' },
)
