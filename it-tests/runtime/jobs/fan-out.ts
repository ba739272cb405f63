// Turns one record into $RECORD_COUNT, by the $EMITTER 'flatMap' or 'collect', and prints its peak memory as it exits.
import { isMainThread } from 'node:worker_threads'
import { defineJob, json, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'
import { kafkaSink } from 'millrace/kafka'

const { JOB: name = '', EMITTER: emitter, IS_KEYED: isKeyed, RECORD_COUNT: recordCount } = process.env

if (isMainThread) process.on('exit', () => console.log(process.resourceUsage().maxRSS * 1024))

function* generateRecords(): Generator<{ n: number }> {
  for (let n = 0; n < Number(recordCount); n++) yield { n }
}

export default defineJob(name, (env) => {
  const input = env.fromSource('in', iterableSource([0]))
  const records =
    emitter === 'flatMap'
      ? input.flatMap(generateRecords)
      : input.process('expand', {
          processElement(_value, _context, out: Collector<{ n: number }>) {
            for (const record of generateRecords()) out.collect(record)
          },
        })
  const stream = isKeyed ? records.keyBy(({ n }) => n % 1000) : records
  stream.sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json(), compression: 'lz4' }))
})
