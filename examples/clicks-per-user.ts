// Value state: a count for each user.
import { defineJob, valueState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

export default defineJob('clicks-per-user', (env) => {
  env
    .fromSource('clicks', iterableSource(['a', 'b', 'a']))
    .keyBy((user) => user)
    .process('count', {
      state: { clicks: valueState<number>() },
      processElement(user, { state }, out: Collector<{ user: string; clicks: number }>) {
        const clicks = (state.clicks.value() ?? 0) + 1
        state.clicks.update(clicks)
        out.collect({ user, clicks })
      },
    })
    .print('counts')
})
