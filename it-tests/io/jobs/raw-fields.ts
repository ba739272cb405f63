// Writes each message of a user with the one before it. It kills its own process on reaching the record CRASH_AT.
import { defineJob, json, toRawJson, valueState, type Collector, type RawJson } from 'millrace'
import { fileSink, fileSource } from 'millrace/io'
import { z } from 'zod'

const { DIRECTORY, CRASH_AT } = process.env
const Body = z.object({ text: z.string(), tags: z.array(z.string()) })
const Message = z.object({ index: z.number(), user: z.number(), body: Body.transform(toRawJson) })

export default defineJob('raw-fields', (env) => {
  env
    .fromSource('messages', fileSource({ path: `${DIRECTORY}/in.jsonl`, format: json(Message) }))
    .keyBy(({ user }) => user)
    .process('previous', {
      state: { previous: valueState<RawJson>() },
      processElement({ index, body }, { state }, out: Collector<{ index: number; bodies: unknown[] }>) {
        out.collect({ index, bodies: [state.previous.value() ?? null, body] })
        state.previous.update(body)
      },
    })
    .rebalance()
    .mapAsync(async (record) => {
      if (record.index === Number(CRASH_AT)) process.kill(process.pid, 'SIGKILL')
      return record
    })
    .sinkTo('pairs', fileSink({ path: `${DIRECTORY}/out.jsonl`, format: json() }))
})
