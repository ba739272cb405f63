// Counts the readings of each sensor, with a window and a file sink beside it. $CHANGE picks how this version differs.
import { isMainThread } from 'node:worker_threads'
import { broadcastState, defineJob, json, tumbling, valueState, type Collector } from 'millrace'
import { fileSink } from 'millrace/io'
import { kafkaSink, kafkaSource } from 'millrace/kafka'

const { JOB: name = '', DIRECTORY: directory = '', CHANGE: change, INPUT = 'in', OUTPUT = 'out' } = process.env

if (change === 'worker' && !isMainThread) throw new Error('cannot load on a worker')

interface Reading {
  id: string
  seq: number
}

function migrate(): never {
  throw new Error('cannot migrate')
}

export default defineJob(name, (env) => {
  const ruleStates = { old: broadcastState<'all', number[]>() }
  const rules = env
    .fromSource(
      'rules',
      kafkaSource({ topic: `${name}-rules`, format: json<number>(), deadLetterTopic: `${name}-dead` }),
    )
    .broadcast(change === 'added-state' ? { ...ruleStates, added: broadcastState<'all', number[]>() } : ruleStates)
  const topic = INPUT.split(',').map((suffix) => `${name}-${suffix}`)
  const readings = env.fromSource('readings', kafkaSource({ topic, format: json<Reading>() })).keyBy(({ id }) => id)
  if (change === 'group') {
    const startingOffsets = { group: `${name}-mistyped` }
    env.fromSource('more', kafkaSource({ topic, format: json(), startingOffsets })).print()
  }

  const counted = readings.connect(rules).process(change === 'operator-id' ? 'tally' : 'count', {
    state: { count: valueState<number>(change === 'migration' ? { version: 2, migrate } : {}) },
    open() {
      console.log('open')
      if (change === 'open') throw new Error('cannot connect')
    },
    processElement(reading, { state, broadcast }, out: Collector<Reading>) {
      if (change === 'exit') process.exit(0)
      const count = (state.count.value() ?? 0) + 1
      state.count.update(count)
      const seen = Object.entries(broadcast).map(([stateName, map]) => [
        stateName,
        map.get('all')?.toSorted((a, b) => a - b),
      ])
      out.collect({ ...reading, count, rules: Object.fromEntries(seen) } as Reading)
    },
    processBroadcastElement(rule, { broadcast }) {
      for (const map of Object.values(broadcast)) map.put('all', [...(map.get('all') ?? []), rule])
    },
  })
  counted.sinkTo('out', kafkaSink({ topic: `${name}-${OUTPUT}`, format: json(), key: ({ id }) => id }))
  counted.sinkTo('files', fileSink({ directory, format: json(), ifExists: 'append' }))
  readings
    .window(tumbling(change === 'window' ? '2h' : '1h'), { time: 'processing' })
    .reduce('latest', (_, reading) => reading)
})
