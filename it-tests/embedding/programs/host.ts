import { start } from 'millrace'

// Starts job.ts with the options in its argument, and prints what each subtask saw.

const { setsGreeting, ...options } = JSON.parse(process.argv[2]!) as { setsGreeting?: boolean }
if (setsGreeting) (await import('./greeting.ts')).settings.greeting = 'hello'

const subtasks: object[] = []
const warnings: string[] = []
const listenerCounts: number[] = []
const countListeners = (): number =>
  ['SIGINT', 'SIGTERM', 'exit', 'uncaughtException'].reduce((sum, name) => sum + process.listenerCount(name), 0)
const logger = {
  debug() {},
  error() {},
  info() {},
  warn(fields: object, message: string) {
    if (!('subtask' in fields)) return void warnings.push(message)
    subtasks.push({ ...fields, circular: undefined })
    listenerCounts.push(countListeners() - initialListenerCount)
  },
}
const initialListenerCount = countListeners()
const params = { suffix: '!' }
const handle = await start(new URL('job.ts', import.meta.url), { parallelism: 2, params, logger, ...options })
await handle.done
console.log(JSON.stringify({ subtasks, warnings, listenerCounts, state: await handle.getState('greet', 'a') }))
