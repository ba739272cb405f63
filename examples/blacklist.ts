// Union list state: a subtask bans the users that it catches, and after a restore all subtasks know all the bans.
import { defineJob, unionListState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const requests = [
  { user: 'a', abusive: false },
  { user: 'b', abusive: true },
  { user: 'b', abusive: false },
]

export default defineJob('blacklist', (env) => {
  let banned = new Set<string>()
  env
    .fromSource('requests', iterableSource(requests))
    .rebalance()
    .process('screen', {
      state: { banned: unionListState<string>() },
      initializeState({ state }) {
        banned = new Set(state.banned.get())
      },
      snapshotState({ state }) {
        state.banned.update(banned)
      },
      processElement({ user, abusive }, _, out: Collector<string>) {
        if (abusive) banned.add(user)
        out.collect(`${user} is ${banned.has(user) ? 'refused' : 'served'}`)
      },
    })
    .print('verdicts')
})
