import { defineJob } from 'millrace'
import { iterableSource } from 'millrace/io'

/** Each line exceeds the size that a pipe writes atomically. */
function* lines(): Generator<string> {
  for (let index = 0; index < Number(process.env.COUNT); index++) yield `${index}:`.repeat(5000)
}

export default defineJob('print-lines', (env) => {
  env.fromSource('lines', iterableSource(lines)).rebalance().print()
})
