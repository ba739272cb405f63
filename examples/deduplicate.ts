// State with a TTL: passes each payment once, and expires its id after a day so that state does not grow for ever.
import { defineJob, valueState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const payments = [
  { id: 'p1', amount: 30 },
  { id: 'p2', amount: 12 },
  { id: 'p1', amount: 30 },
  { id: 'p3', amount: 7 },
]

export default defineJob('deduplicate', (env) => {
  env
    .fromSource('payments', iterableSource(payments))
    .keyBy((payment) => payment.id)
    .process('first-only', {
      state: { seen: valueState<true>({ ttl: '1d' }) },
      processElement(payment, { state }, out: Collector<typeof payment>) {
        if (state.seen.value()) return
        state.seen.update(true)
        out.collect(payment)
      },
    })
    .print('unique')
})
