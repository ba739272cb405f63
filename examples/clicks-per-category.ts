// Map state: each user's clicks by category.
import { defineJob, mapState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const clicks = ['books', 'tools', 'books'].map((category) => ({ user: 'a', category }))

export default defineJob('clicks-per-category', (env) => {
  env
    .fromSource('clicks', iterableSource(clicks))
    .keyBy((click) => click.user)
    .process('count', {
      state: { counts: mapState<string, number>() },
      processElement({ user, category }, { state }, out: Collector<{ user: string; counts: Record<string, number> }>) {
        state.counts.put(category, (state.counts.get(category) ?? 0) + 1)
        out.collect({ user, counts: Object.fromEntries(state.counts.entries()) })
      },
    })
    .print('counts')
})
