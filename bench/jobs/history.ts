import { defineJob, listState, mapState, type Collector } from 'millrace'
import { createReadingSource, createSink, settings } from './topics.ts'

interface Summary {
  id: string
  ts: number
  length: number
  sum: number
  buckets: number
  busiest: number
}

const { name, ttl, threshold } = settings

/** Keeps a list and a histogram per key, both with a TTL, and sums them up at each breach. */
export default defineJob(
  name,
  (env) => {
    env
      .fromSource('readings', createReadingSource())
      .keyBy((reading) => reading.id)
      .process('history', {
        state: { recent: listState<number>({ ttl }), histogram: mapState<number, number>({ ttl }) },
        processElement({ id, ts, vc }, { state }, out: Collector<Summary>) {
          state.recent.add(vc)
          state.histogram.put(vc % 8, (state.histogram.get(vc % 8) ?? 0) + 1)
          if (vc <= threshold) return
          const recent = state.recent.get()
          const counts = state.histogram.values()
          const sum = recent.reduce((total, value) => total + value, 0)
          out.collect({ id, ts, length: recent.length, sum, buckets: counts.length, busiest: Math.max(...counts) })
          state.recent.clear()
        },
      })
      .sinkTo(
        'summaries',
        createSink((summary) => summary.id),
      )
  },
  { onError: settings.onError },
)
