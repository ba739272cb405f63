// Map state with a time to live: a session expires seven days after it was last written.
import { defineJob, mapState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const visits = [
  { user: 'a', session: 'phone', page: '/' },
  { user: 'a', session: 'laptop', page: '/cart' },
]

export default defineJob('user-sessions', (env) => {
  env
    .fromSource('visits', iterableSource(visits))
    .keyBy((visit) => visit.user)
    .process('track', {
      state: { lastPage: mapState<string, string>({ ttl: '7d' }) },
      processElement({ user, session, page }, { state }, out: Collector<{ user: string; sessions: string[] }>) {
        state.lastPage.put(session, page)
        out.collect({ user, sessions: state.lastPage.keys().toSorted() })
      },
    })
    .print('active')
})
