import { setTimeout as sleep } from 'node:timers/promises'
import { defineJob, json, valueState } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

interface Params {
  input: string
  output: string
  startingOffsets?: 'latest'
  /** If set, the call for a poison record never returns, so that a checkpoint stores the record. */
  hangs?: string
}

/** Writes `KEY=COUNT` for each input key. The key `poison` throws after the `keyBy`. */
export default defineJob<Params>(process.env.JOB_NAME!, (env) => {
  const { input, output, startingOffsets, hangs } = env.params
  env
    .fromSource('keys', kafkaSource({ topic: input, format: json<string>(), startingOffsets }))
    .mapAsync(async (key) => (hangs && key === 'poison' ? sleep(1e6, key) : key))
    .keyBy((key) => key)
    .process('count', {
      state: { count: valueState<number>() },
      processElement(key, { state }, out) {
        if (key === 'poison') throw new Error('The record is poison')
        state.count.update((state.count.value() ?? 0) + 1)
        out.collect(`${key}=${state.count.value()}`)
      },
    })
    .sinkTo('counts', kafkaSink({ topic: output, format: json() }))
})
