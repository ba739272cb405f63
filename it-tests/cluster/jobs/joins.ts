// Joins each reading with the next of its sensor. Timers number the pairs of each sensor. Each subtask also keeps its
// pairs in an operator list, and writes the length of that to files.
import { defineJob, json, operatorListState, valueState, type Collector } from 'millrace'
import { fileSink } from 'millrace/io'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '', DIRECTORY: directory = '' } = process.env

export default defineJob(name, (env) => {
  const source = kafkaSource({ topic: `${name}-in`, format: json<{ id: string; seq: number }>() })
  const readings = env
    .fromSource('readings', source, { timestamp: ({ seq }) => seq * 1000, maxOutOfOrderness: '1h' })
    .keyBy(({ id }) => id)
  const pairs = readings.intervalJoin('pairs', readings, { lowerBound: '1s', upperBound: '1s' }, (first) => first)

  pairs
    .keyBy(({ id }) => id)
    .process('delay', {
      state: { pairs: valueState<number>(), count: valueState<number>() },
      processElement(_pair, { state, timerService }) {
        state.pairs.update((state.pairs.value() ?? 0) + 1)
        timerService.registerProcessingTimeTimer(timerService.currentProcessingTime() + 100)
      },
      onTimer(_time, { key, state }, out: Collector<{ id: string; seq: number; count: number }>) {
        let count = state.count.value() ?? 0
        while (count < state.pairs.value()!) out.collect({ id: key, seq: ++count, count })
        state.count.update(count)
      },
    })
    .sinkTo('out', kafkaSink({ topic: `${name}-out`, format: json() }))

  pairs
    .process('remember', {
      state: { seen: operatorListState<number>() },
      processElement({ seq }, { state, subtaskIndex }, out: Collector<[subtask: number, held: number]>) {
        state.seen.add(seq)
        out.collect([subtaskIndex, state.seen.get().length])
      },
    })
    .sinkTo('files', fileSink({ directory, format: json() }))
})
