// Union list state: after a restore at any parallelism, every subtask knows every sensor.
import { defineJob, unionListState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

export default defineJob('seen-sensors', (env) => {
  let seen = new Set<string>()
  env
    .fromSource('sensor-ids', iterableSource(['ws1', 'ws2', 'ws1', 'ws3']))
    .rebalance()
    .process('seen', {
      state: { ids: unionListState<string>() },
      // Each subtask restores the lists of all subtasks. Without the set, each restart would add duplicates.
      initializeState({ state }) {
        seen = new Set(state.ids.get())
      },
      snapshotState({ state }) {
        state.ids.update(seen)
      },
      processElement(id, _, out: Collector<string[]>) {
        out.collect([...seen.add(id)].toSorted())
      },
    })
    .print('known')
})
