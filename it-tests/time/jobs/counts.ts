// Counts the timestamps in a topic by the second. What it prints starts with `window`, `late` or `aheadCount`.
import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob, json, sideOutput, tumbling, type Collector } from 'millrace'
import { kafkaSource } from 'millrace/kafka'

export interface Settings {
  topic: string
  rules: string
  bounded?: boolean
  deadLetterTopic?: string
  /** The output blocks once, for ten idle timeouts. */
  blocks?: boolean
  /** On the record with this timestamp, it prints how many later ones have come first. */
  probe?: number
}

const IDLE_TIMEOUT_MS = 100
const { topic, rules, bounded, deadLetterTopic, blocks, probe } = JSON.parse(process.env['SETTINGS']!) as Settings

export default defineJob(topic, (env) => {
  const lateData = sideOutput<number>('late')
  const source = kafkaSource({
    topic,
    format: json<number>(),
    deadLetterTopic,
    stoppingOffsets: bounded ? 'latest' : undefined,
  })
  let aheadCount = 0
  let isBlocked = blocks
  const timestamps = env
    .fromSource('in', source, { timestamp: (ts) => ts, idleTimeout: IDLE_TIMEOUT_MS })
    .keyBy(() => 'all')
    .connect(env.fromSource('rules', kafkaSource({ topic: rules, format: json() })).broadcast())
    .process('pass', {
      processElement(ts, _context, out: Collector<number>) {
        if (ts > probe!) aheadCount++
        if (ts === probe) console.log(`ahead ${aheadCount}`)
        out.collect(ts)
      },
      processBroadcastElement() {},
    })
  const counts = timestamps
    .keyBy((ts) => Math.floor(ts / 1000))
    .window(tumbling('1s'), { lateData })
    .aggregate('count', { createAccumulator: () => 0, add: (_, count) => count + 1, getResult: (count) => count })
  counts
    .mapAsync(async ({ start, value }) => {
      if (isBlocked) await sleep(10 * IDLE_TIMEOUT_MS)
      isBlocked = false
      return `window ${start} ${value}`
    })
    .print()
  counts
    .getSideOutput(lateData)
    .map((ts) => `late ${ts}`)
    .print()
})
