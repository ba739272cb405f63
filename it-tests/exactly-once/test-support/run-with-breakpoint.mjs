// Runs a job from code, with its own module wrapped around checkpoint storage and Redis. Arguments: job, options.
import { pathToFileURL } from 'node:url'
import { directoryStorage, run } from 'millrace'
import { redisBackend } from 'millrace/redis'

const [job, json] = process.argv.slice(2)
const { checkpoints, state, ...options } = JSON.parse(json)
const wrap = (descriptor) => ({ ...descriptor, module: pathToFileURL(job).href, options: descriptor })

await run(job, {
  ...options,
  threads: 1,
  checkpoints: wrap(directoryStorage(checkpoints)),
  state: state.startsWith('redis') ? wrap(redisBackend({ url: state })) : state,
})
