import { threadId } from 'node:worker_threads'
import { defineJob, valueState } from 'millrace'
import { iterableSource } from 'millrace/io'
import { settings } from './greeting.ts'

export default defineJob('greetings', (env) => {
  env
    .fromSource('names', iterableSource(['a', 'b', 'c', 'd', 'e', 'f']))
    .keyBy((name) => name)
    .process('greet', {
      state: { greeting: valueState<string>() },
      open({ log }) {
        const circular = { self: {} }
        circular.self = circular
        const { suffix } = env.params
        log.warn({ threadId, greeting: settings.greeting, suffix, circular, callback: () => {} }, 'Opened')
      },
      processElement: (_, { state }) => state.greeting.update(settings.greeting),
    })
})
