import {
  broadcastState,
  defineJob,
  json,
  listState,
  valueState,
  type Collector,
  type DataStream,
  type ListState,
  type Environment,
  type Format,
  type ValueState,
} from 'millrace'
import { kafkaRecordSource, kafkaSink } from 'millrace/kafka'
import { z } from 'zod'
import { READING_PROTO } from './settings.ts'
import { createSink, createSource, readingFormat, settings, type Alert, type Reading } from './topics.ts'

const RECENT_READING_COUNT = 20

interface Summary {
  count: number
  sum: number
  min: number
  max: number
  lastTs: number
}

interface DeviceState {
  count: ValueState<number>
  summary: ValueState<Summary>
  recent: ListState<Reading>
}

const { variation } = settings

/** A library is loaded only by the variation that needs it. */
async function createFormat(): Promise<Format<Reading>> {
  if (variation === 'valibot') {
    const v = await import('valibot')
    return json(v.object({ id: v.string(), ts: v.number(), vc: v.number() }))
  }
  if (variation === 'protobuf') {
    const { protobuf } = await import('millrace/schema-registry')
    return protobuf<Reading>({ registry: settings.registry, schema: READING_PROTO })
  }
  if (variation !== 'mixed') return readingFormat
  const common = { id: z.string(), ts: z.number(), vc: z.number() }
  const Event = z.discriminatedUnion('type', [
    z.object({ type: z.literal('reading'), ...common }),
    z.object({ type: z.literal('status'), ...common, online: z.boolean() }),
    z.object({ type: z.literal('calibration'), ...common, range: z.object({ min: z.number(), max: z.number() }) }),
  ])
  return json(Event)
}

const format = await createFormat()

function createReadingStream(env: Environment): DataStream<Reading> {
  if (variation === 'record-source') {
    const source = kafkaRecordSource({ topic: settings.input, format })
    return env.fromSource('readings', source).map(({ value }) => value!)
  }
  const readings = env.fromSource('readings', createSource(format))
  if (variation === 'map') return readings.filter(({ vc }) => vc >= 0).map(({ id, ts, vc }) => ({ id, ts, vc }))
  if (variation === 'map-async') return readings.mapAsync(async (reading) => reading)
  return readings
}

/** Returns the key's count. */
function countReading(reading: Reading, state: DeviceState): number {
  if (variation === 'list') state.recent.update([...state.recent.get(), reading].slice(-RECENT_READING_COUNT))
  const count = (state.count.value() ?? 0) + 1
  state.count.update(count)
  return count
}

/** Returns the key's count. */
function summarizeReading({ ts, vc }: Reading, state: DeviceState): number {
  const { count, sum, min, max } = state.summary.value() ?? { count: 0, sum: 0, min: vc, max: vc }
  state.summary.update({ count: count + 1, sum: sum + vc, min: Math.min(min, vc), max: Math.max(max, vc), lastTs: ts })
  return count + 1
}

const updateState = variation === 'object' ? summarizeReading : countReading

/** The job of alerts.ts, with the same alerts, changed in one way that `settings.variation` names. */
export default defineJob(settings.name, (env) => {
  const rules = env
    .fromSource('rules', kafkaRecordSource({ topic: settings.rules, format: json(z.number()) }))
    .broadcast({ thresholds: broadcastState<string, number>() })

  const writesAll = variation === 'write-all'
  const results = createReadingStream(env)
    .keyBy((reading) => reading.id)
    .connect(rules)
    .process('detect', {
      state: { count: valueState<number>(), summary: valueState<Summary>(), recent: listState<Reading>() },
      processElement(reading, { key, state, broadcast }, out: Collector<Alert>) {
        const { id, ts, vc } = reading
        const count = updateState(reading, state)
        const threshold = broadcast.thresholds.get(key) ?? broadcast.thresholds.get('*') ?? 0
        if (writesAll || vc > threshold) out.collect({ id, ts, vc, threshold, count })
      },
      processBroadcastElement({ key, value }, { broadcast }) {
        broadcast.thresholds.put(key!, value!)
      },
    })

  const alerts = writesAll ? results.filter(({ vc, threshold }) => vc > threshold) : results
  alerts.sinkTo(
    'alerts',
    createSink((alert) => alert.id),
  )
  if (!writesAll) return
  results
    .filter(({ vc, threshold }) => vc <= threshold)
    .sinkTo('others', kafkaSink<Alert>({ topic: settings.secondOutput, format: json(), key: ({ id }) => id }))
})
