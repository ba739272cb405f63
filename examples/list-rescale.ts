// How the two kinds of operator list state are redistributed. Run it with --checkpoints DIR at --parallelism 3, and
// again at 2.
import { defineJob, operatorListState, unionListState, type Collector, type Source } from 'millrace'

const oncePerSubtask: Source<string> = {
  rerunnable: true,
  open(context) {
    const partition = context.addPartition(`subtask ${context.subtaskIndex}`)
    return {
      poll() {
        partition.emit('show', 0)
        return 'finished'
      },
    }
  },
}

export default defineJob('list-rescale', (env) => {
  env
    .fromSource('requests', oncePerSubtask)
    .process('lists', {
      state: { dealt: operatorListState<number>(), union: unionListState<number>() },
      initializeState({ state, isRestored, subtaskIndex }) {
        if (isRestored) return
        const initialValues = [2 * subtaskIndex + 1, 2 * subtaskIndex + 2]
        state.dealt.update(initialValues)
        state.union.update(initialValues)
      },
      processElement(_, { state }, out: Collector<{ dealt: number[]; union: number[] }>) {
        out.collect({ dealt: state.dealt.get(), union: state.union.get() })
      },
    })
    .print('shown')
})
