// Labels each reading with the sum of three of many rules. Its topics are named after $JOB.
import { broadcastState, type Collector, defineJob, json, valueState } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import type { Counted } from '../../cluster/jobs/counts.ts'

const name = process.env['JOB']!

/** Sets the rules from 0 up to `count`. */
interface RuleChange {
  count: number
  value: number
}

export default defineJob(name, (env) => {
  const changes = env
    .fromSource('rules', kafkaSource({ topic: `${name}-rules`, format: json<RuleChange>() }))
    .broadcast({ rules: broadcastState<number, { value: number }>() })
  env
    .fromSource('readings', kafkaSource({ topic: `${name}-in`, format: json<{ id: string; seq: number }>() }))
    .keyBy(({ id }) => id)
    .connect(changes)
    .process('label', {
      state: { count: valueState<number>() },
      processElement(reading, { state, broadcast }, out: Collector<Counted>) {
        const count = (state.count.value() ?? 0) + 1
        state.count.update(count)
        const rule = [0, 1, 10_000].reduce((sum, id) => sum + broadcast.rules.get(id)!.value, 0)
        out.collect({ ...reading, count, rule })
      },
      processBroadcastElement({ count, value }, { broadcast }) {
        for (let id = 0; id < count; id++) broadcast.rules.put(id, { value })
      },
    })
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json(), key: ({ id }) => id }))
})
