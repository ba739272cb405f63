import { defineJob } from 'millrace'
import { socketSource } from 'millrace/io'

export default defineJob('print-socket', (env) => {
  env.fromSource('in', socketSource({ port: Number(process.env.PORT), reconnect: false })).print()
})
