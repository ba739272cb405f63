import { defineJob, session, sliding, tumbling } from 'millrace'
import { EVENT_TIME, createReadingSource, createSink, settings } from './topics.ts'

const { name, size, slide, gap } = settings

/** Counts each key's records in session, tumbling or sliding windows, as the settings say. */
export default defineJob(name, (env) => {
  env
    .fromSource('readings', createReadingSource(), EVENT_TIME)
    .keyBy((reading) => reading.id)
    .window(gap ? session(gap) : size === slide ? tumbling(size) : sliding(size, slide))
    .aggregate('count', {
      createAccumulator: () => 0,
      add: (_reading, count) => count + 1,
      getResult: (count) => count,
      merge: (a, b) => a + b,
    })
    .sinkTo(
      'counts',
      createSink((window) => window.key),
    )
})
