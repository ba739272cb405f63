import { defineJob } from 'millrace'
import { postgresSink } from 'millrace/postgres'
import { createReadingSource, settings } from './topics.ts'

/** Inserts every reading into a table with no index. */
export default defineJob(settings.name, (env) => {
  env
    .fromSource('readings', createReadingSource())
    .sinkTo('rows', postgresSink({ url: settings.postgres, table: 'readings' }))
})
