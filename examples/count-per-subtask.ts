// Operator list state around a plain variable. Run it with --parallelism 2: each subtask counts 1 to 4.
import { defineJob, operatorListState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

export default defineJob('count-per-subtask', (env) => {
  let count = 0
  env
    .fromSource('records', iterableSource('abcdefgh'.split('')))
    .rebalance()
    .process('count', {
      state: { counts: operatorListState<number>() },
      // After a rescale a subtask may be assigned several counts, or none.
      initializeState({ state }) {
        count = state.counts.get().reduce((sum, part) => sum + part, 0)
      },
      snapshotState({ state }) {
        state.counts.update([count])
      },
      processElement(_, { subtaskIndex }, out: Collector<{ subtask: number; count: number }>) {
        out.collect({ subtask: subtaskIndex, count: ++count })
      },
    })
    .print('counts')
})
