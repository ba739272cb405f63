// Jobs on live topics with default event-time options. They write JSON arrays to the topic `output`, or print them.
import { defineJob, json, tumbling, type DataStream } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

export interface Settings {
  /** `count` counts timestamps by the second; `rollup` sums those counts, and also joins the topic to `other`. */
  shape: 'count' | 'join' | 'rollup'
  topic: string
  other?: string
  output?: string
}

const { shape, topic, other, output } = JSON.parse(process.env['SETTINGS']!) as Settings

export default defineJob(topic, (env) => {
  const read = (name: string): DataStream<number> =>
    env.fromSource(name, kafkaSource({ topic: name, format: json<number>() }), { timestamp: (ts) => ts })
  const sum = (id: string, values: DataStream<[key: number, count: number]>): DataStream<[number, number]> =>
    values
      .keyBy(([key]) => key)
      .window(tumbling('1s'))
      .aggregate(id, {
        createAccumulator: () => 0,
        add: ([, count], total) => total + count,
        getResult: (total) => total,
      })
      .map(({ start, value }): [number, number] => [start, value])
  const join = (left: DataStream<number>): DataStream<[number, number]> =>
    left
      .keyBy(() => 'all')
      .intervalJoin(
        'join',
        read(other!).keyBy(() => 'all'),
        { lowerBound: 0, upperBound: 0 },
        (ts, partner): [number, number] => [ts, partner],
      )

  const timestamps = read(topic)
  const results = {
    count: () =>
      sum(
        'count',
        timestamps.map((ts): [number, number] => [Math.floor(Number(ts) / 1000), 1]),
      ),
    join: () => join(timestamps),
    rollup: () =>
      sum(
        'rollup',
        sum(
          'count',
          timestamps.map((ts): [number, number] => [ts % 7, 1]),
        ),
      ).union(join(timestamps)),
  }[shape]()
  if (output) results.sinkTo('out', kafkaSink({ topic: output, format: json() }))
  else results.map((result) => JSON.stringify(result)).print()
})
