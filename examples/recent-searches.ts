// List state: the newest three keywords of each user.
import { defineJob, listState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const searches = ['weir', 'sluice', 'flume', 'wheel'].map((keyword) => ({ user: 'a', keyword }))

export default defineJob('recent-searches', (env) => {
  env
    .fromSource('searches', iterableSource(searches))
    .keyBy((search) => search.user)
    .process('remember', {
      state: { keywords: listState<string>() },
      processElement({ user, keyword }, { state }, out: Collector<{ user: string; keywords: string[] }>) {
        const keywords = [...state.keywords.get(), keyword].slice(-3)
        state.keywords.update(keywords)
        out.collect({ user, keywords })
      },
    })
    .print('recent')
})
