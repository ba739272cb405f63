// The mean of each sensor by the hour, over all that the readings topic holds.
import { defineJob, json, tumbling } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB_NAME: name } = process.env

export default defineJob(name, (env) => {
  const readings = kafkaSource({ topic: `${name}-readings`, format: json(), stoppingOffsets: 'latest' })
  env
    .fromSource('readings', readings, { timestamp: ({ ts }) => ts, maxOutOfOrderness: '1h' })
    .keyBy(({ id }) => id)
    .window(tumbling('1h'))
    .aggregate('mean', {
      createAccumulator: () => ({ sum: 0, count: 0 }),
      add: ({ vc }, { sum, count }) => ({ sum: sum + vc, count: count + 1 }),
      getResult: ({ sum, count }) => sum / count,
    })
    .sinkTo('means', kafkaSink({ topic: `${name}-alerts`, format: json() }))
})
