// The alert job, on topics that start with its name.
import { broadcastState, defineJob, json, valueState } from 'millrace'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import { z } from 'zod'

const name = process.env.JOB_NAME!
const Reading = z.object({ id: z.string(), vc: process.env.LENIENT ? z.coerce.number() : z.number() })

export default defineJob(name, (env) => {
  const rules = env
    .fromSource('rules', kafkaRecordSource({ topic: `${name}-rules`, format: json(z.number()) }))
    .broadcast({ thresholds: broadcastState<string, number>() })
  env
    .fromSource(
      'readings',
      kafkaSource({ topic: `${name}-in`, format: json(Reading), deadLetterTopic: `${name}-dead` }),
      { maxOutOfOrderness: '48h' },
    )
    .keyBy((reading) => reading.id)
    .connect(rules)
    .process('detect', {
      state: { breaches: valueState<number>() },
      processElement({ id, vc }, { state, broadcast, counter }, out) {
        if (vc <= (broadcast.thresholds.get(id) ?? broadcast.thresholds.get('*') ?? 0)) return
        state.breaches.update((state.breaches.value() ?? 0) + 1)
        counter('breaches').inc()
        out.collect({ id, vc, breaches: state.breaches.value() })
      },
      processBroadcastElement({ key, value }, { broadcast }) {
        if (value === null) broadcast.thresholds.remove(key ?? '*')
        else broadcast.thresholds.put(key ?? '*', value)
      },
    })
    .sinkTo('alerts', kafkaSink({ topic: `${name}-out`, format: json() }))
})
