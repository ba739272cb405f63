// Reducing and aggregating state: a running total and mean. Add --checkpoint-compression zstd for smaller checkpoints.
import { aggregatingState, defineJob, reducingState, type Collector } from 'millrace'
import { iterableSource } from 'millrace/io'

const sales = [
  { category: 'books', amount: 10 },
  { category: 'tools', amount: 7 },
  { category: 'books', amount: 30 },
]

export default defineJob('sales-per-category', (env) => {
  env
    .fromSource('sales', iterableSource(sales))
    .keyBy((sale) => sale.category)
    .process('tally', {
      state: {
        total: reducingState<number>((a, b) => a + b),
        mean: aggregatingState({
          createAccumulator: () => ({ sum: 0, count: 0 }),
          add: (amount: number, { sum, count }) => ({ sum: sum + amount, count: count + 1 }),
          getResult: ({ sum, count }) => sum / count,
        }),
      },
      processElement(
        { category, amount },
        { state },
        out: Collector<{ category: string; total: number; mean: number }>,
      ) {
        state.total.add(amount)
        state.mean.add(amount)
        out.collect({ category, total: state.total.get()!, mean: state.mean.get()! })
      },
    })
    .print('tallies')
})
