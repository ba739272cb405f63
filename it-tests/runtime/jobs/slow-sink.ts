// An endless source and a slow sink. It prints how far the source gets ahead, by a counter that threads share.
import { setTimeout as sleep } from 'node:timers/promises'
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads'
import { defineJob } from 'millrace'
import { iterableSource } from 'millrace/io'

const counts = (getEnvironmentData('counts') as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(4))
setEnvironmentData('counts', counts)

function* generateNumbers(): Generator<number> {
  for (let n = 0; ; n++) {
    Atomics.add(counts, 0, 1)
    yield n
  }
}

export default defineJob('slow-sink', (env) => {
  env
    .fromSource('numbers', iterableSource(generateNumbers))
    .keyBy((n) => n % 100)
    .map((n) => n)
    .keyBy((n) => n % 7)
    .sinkTo('slow', {
      rerunnable: true,
      open: () => ({
        write: () => void Atomics.sub(counts, 0, 1),
        async flush() {
          await sleep(5)
          console.log(Atomics.load(counts, 0))
        },
      }),
    })
})
