// Numbers the records of each key, after the slow operator that $WORK names. With $IS_SLOW unset, nothing is slow.
import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob, json, valueState, type Collector, type DataStream } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '', WORK: work = '', IS_SLOW: isSlow } = process.env

export interface Entry {
  key: number
  sequence: number
}

function blockThread(durationMs: number): void {
  if (isSlow) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs)
}

/** The first record of each key is answered at once, so that there is output to commit. */
async function callService(entry: Entry, delayMs: number): Promise<Entry> {
  return isSlow && entry.sequence > 0 ? sleep(delayMs, entry) : entry
}

const dataflows: Record<string, (input: DataStream<Entry>) => DataStream<Entry>> = {
  handler: (input) => input.keyBy(({ key }) => key).map((entry) => (blockThread(0.3), entry)),
  service: (input) => input.keyBy(({ key }) => key).mapAsync((entry) => callService(entry, 20_000)),
  'fan-out': (input) =>
    input
      .flatMap(({ key, sequence }) => Array.from({ length: 70 }, (_, n) => ({ key, sequence: 70 * sequence + n })))
      .mapAsync((entry) => callService(entry, 1000)),
}

export default defineJob(name, (env) => {
  dataflows[work]!(env.fromSource('in', kafkaSource({ topic: `${name}-in`, format: json<Entry>() })))
    .keyBy(({ key }) => `key-${key}`)
    .process('count', {
      state: { count: valueState<number>() },
      processElement(entry, { state }, out: Collector<Entry & { index: number }>) {
        const index = state.count.value() ?? 0
        state.count.update(index + 1)
        out.collect({ ...entry, index })
      },
    })
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json(), key: ({ key }) => String(key) }))
})
