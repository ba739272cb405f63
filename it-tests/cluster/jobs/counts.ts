// Counts the readings of each sensor, and labels each with the newest rule. Its topics are named after $JOB.
import { broadcastState, defineJob, json, valueState, type Collector } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '', STEP: operatorId = 'count', BLOCK_MS: blockMs, INPUTS: inputs = 'in' } = process.env

interface Reading {
  id: string
  seq: number
}

export interface Counted extends Reading {
  count: number
  rule: number | undefined
}

export default defineJob(name, (env) => {
  const deadLetterTopic = `${name}-dead`
  const rules = env
    .fromSource('rules', kafkaSource({ topic: `${name}-rules`, format: json<number>(), deadLetterTopic }))
    .broadcast({ rules: broadcastState<'highest', number>() })
  env
    .fromSource(
      'readings',
      kafkaSource({
        topic: inputs.split(',').map((suffix) => `${name}-${suffix}`),
        format: json<Reading>(),
        deadLetterTopic,
        discoveryInterval: 500,
      }),
    )
    .keyBy(({ id }) => id)
    .connect(rules)
    .process(operatorId, {
      state: { count: valueState<number>() },
      processElement(reading, { state, broadcast }, out: Collector<Counted>) {
        if (blockMs && reading.id === 's0' && reading.seq === 1) {
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(blockMs))
        }
        const count = (state.count.value() ?? 0) + 1
        state.count.update(count)
        out.collect({ ...reading, count, rule: broadcast.rules.get('highest') })
      },
      processBroadcastElement(rule, { broadcast }) {
        broadcast.rules.put('highest', Math.max(rule, broadcast.rules.get('highest') ?? 0))
      },
    })
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json(), key: ({ id }) => id }))
})
