import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob, json } from 'millrace'
import { fileSink, fileSource } from 'millrace/io'

export default defineJob('copy-file', (env) => {
  const numbers = env
    .fromSource('in', fileSource({ path: 'in.jsonl', format: json<number>() }))
    // Spreads the work over many checkpoints.
    .mapAsync(async (number) => (number % 400 === 0 ? sleep(20, number) : number), { concurrency: 100 })
    .rebalance()
  numbers.sinkTo('file', fileSink({ path: 'out.jsonl', format: json() }))
  numbers.sinkTo('parts', fileSink({ directory: 'parts', format: json() }))
})
