// Keyed and broadcast state together: a rule names two shapes, and matches the first followed by the second in one colour.
import { broadcastState, defineJob, mapState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

interface Item {
  id: number
  colour: string
  shape: string
}

const rules = [{ name: 'square, then circle', first: 'square', second: 'circle' }]
const items: Item[] = [
  { id: 1, colour: 'red', shape: 'square' },
  { id: 2, colour: 'blue', shape: 'circle' },
  { id: 3, colour: 'red', shape: 'circle' },
]

export default defineJob('shapes-by-colour', (env) => {
  const pairs = env
    .fromSource('rules', iterableSource(rules))
    .broadcast({ pairs: broadcastState<string, { first: string; second: string }>() })

  env
    .fromSource('items', iterableSource(items))
    .keyBy((item) => item.colour)
    .connect(pairs)
    .process('match', {
      // By rule, the items that wait for their second shape.
      state: { waiting: mapState<string, number[]>() },
      processElement(
        { id, shape },
        { key, state, broadcast },
        out: Collector<{ rule: string; colour: string; items: number[] }>,
      ) {
        for (const [rule, { first, second }] of broadcast.pairs.entries()) {
          if (shape === second) {
            for (const firstId of state.waiting.get(rule) ?? [])
              out.collect({ rule, colour: key, items: [firstId, id] })
            state.waiting.remove(rule)
          }
          if (shape === first) state.waiting.put(rule, [...(state.waiting.get(rule) ?? []), id])
        }
      },
      processBroadcastElement({ name, first, second }, { broadcast }) {
        broadcast.pairs.put(name, { first, second })
      },
    })
    .print('matches')
})
