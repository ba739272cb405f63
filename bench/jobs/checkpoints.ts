import { defineJob, operatorListState, valueState, type Collector, type Source } from 'millrace'
import { printSink } from 'millrace/io'
import { readSettings } from './settings.ts'

const { name, size: lastRound } = readSettings()

const KEY_COUNT = 1000
const KEYS_PER_ROUND = 10
const ROUNDS_PER_PASS = KEY_COUNT / KEYS_PER_ROUND

const state = { rounds: operatorListState<number>() }

/** Emits one round of records between any two checkpoints, and ends after `lastRound`. */
const rounds: Source<{ key: number; round: number }, typeof state> = {
  state,
  open(context) {
    if (context.subtaskIndex > 0) return { poll: () => 'finished' }
    const partition = context.addPartition('rounds')
    let round = context.state.rounds.get()[0] ?? 0
    let isSaved = true
    return {
      poll() {
        if (!isSaved) return 'waiting'
        if (round === lastRound) return 'finished'
        const firstKey = (round++ % ROUNDS_PER_PASS) * KEYS_PER_ROUND
        for (let key = firstKey; key < firstKey + KEYS_PER_ROUND; key++) partition.emit({ key, round }, round)
        isSaved = false
        context.requestCheckpoint()
        return 'waiting'
      },
      snapshotState() {
        context.state.rounds.update([round])
        isSaved = true
        context.wake()
      },
    }
  },
}

export default defineJob(name, (env) => {
  env
    .fromSource('rounds', rounds)
    .keyBy((record) => record.key)
    .process('laps', {
      state: { laps: valueState<number>() },
      processElement({ key, round }, { state }, out: Collector<{ round: number }>) {
        const updateCount = (state.laps.value() ?? 0) + 1
        if (updateCount !== Math.ceil(round / ROUNDS_PER_PASS))
          throw new Error(`Key ${key} has ${updateCount} updates in round ${round}`)
        state.laps.update(updateCount)
        if (round === lastRound) out.collect({ round })
      },
    })
    .sinkTo('last-round', printSink())
})
