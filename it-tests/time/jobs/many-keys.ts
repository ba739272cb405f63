// Opens a window for each of many keys, and prints how many fired at the end of input.
import { defineJob, tumbling } from 'millrace'
import { iterableSource } from 'millrace/io'

export default defineJob('many-keys', (env) => {
  env
    .fromSource('in', iterableSource(Array.from({ length: 40_000 }, (_, key) => key)), { timestamp: () => 0 })
    .keyBy((key) => key)
    .window(tumbling('1h'))
    .reduce('each', (first) => first)
    .keyBy(() => 'all')
    .window(tumbling('1h'))
    .aggregate('count', { createAccumulator: () => 0, add: (_, count) => count + 1, getResult: (count) => count })
    .map(({ value }) => value)
    .print()
})
