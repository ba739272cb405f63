import { defineJob, tumbling } from 'millrace'
import { iterableSource } from 'millrace/io'

export default defineJob('late-without-kafka', (env) => {
  env
    .fromSource('in', iterableSource([1, 5000, 2]), { timestamp: (ts) => ts })
    .keyBy(() => 'all')
    .window(tumbling('1s'))
    .process('count', (timestamps) => timestamps.length)
    .print()
})
