// Sends itself SIGTERM while three calls of $DELAY_MS are running. Its source never ends.
import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob } from 'millrace'
import { iterableSource } from 'millrace/io'

async function* generateNumbers(): AsyncGenerator<number> {
  yield* [1, 2, 3]
  await new Promise(() => {})
}

export default defineJob('stop-during-calls', (env) => {
  env
    .fromSource('numbers', iterableSource(generateNumbers))
    .mapAsync(
      (value, signal) => {
        if (value === 3) process.kill(process.pid, 'SIGTERM')
        return sleep(Number(process.env.DELAY_MS), value, { signal })
      },
      { id: 'lookup' },
    )
    .print()
})
