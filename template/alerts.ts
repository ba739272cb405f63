import { broadcastState, valueState, type Collector, type DataStream } from 'millrace'
import { z } from 'zod'

export const Payment = z.object({ card: z.string(), amount: z.number() })
export type Payment = z.infer<typeof Payment>

/** The limit of one card or, with the key `*`, of all. No value removes it. */
export interface Limit {
  key: string | null
  value: number | null
}

export interface Alert {
  card: string
  spent: number
  limit: number
}

/** An alert for each payment that leaves its card over the limit. */
export function overspending<L extends Limit>(payments: DataStream<Payment>, limits: DataStream<L>): DataStream<Alert> {
  return payments
    .keyBy((payment) => payment.card)
    .connect(limits.broadcast({ limits: broadcastState<string, number>() }))
    .process('check', {
      // One value for each card. It survives restarts, under the names 'check' and 'spent'.
      state: { spent: valueState<number>() },
      processElement({ card, amount }, { state, broadcast }, out: Collector<Alert>) {
        const spent = (state.spent.value() ?? 0) + amount
        state.spent.update(spent)
        const limit = broadcast.limits.get(card) ?? broadcast.limits.get('*') ?? Infinity
        if (spent > limit) out.collect({ card, spent, limit })
      },
      processBroadcastElement({ key, value }, { broadcast }) {
        if (value === null) broadcast.limits.remove(key ?? '*')
        else broadcast.limits.put(key ?? '*', value)
      },
    })
}
