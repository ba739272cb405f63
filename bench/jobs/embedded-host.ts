import { join } from 'node:path'
import { start } from 'millrace'
import { settings } from './topics.ts'

// Runs a job as a service would: through `start`, with Node's own garbage collector settings.

const { job, brokers, directory } = settings
const handle = await start(new URL(`${job}.ts`, import.meta.url), {
  brokers,
  checkpoints: join(directory, 'checkpoints'),
})
await handle.done
