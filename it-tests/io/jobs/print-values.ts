import { defineJob } from 'millrace'
import { iterableSource, printSink } from 'millrace/io'

export default defineJob('print-values', (env) => {
  env.fromSource('values', iterableSource(['a "b"', 1, { a: [null] }, new Map([['a', 1n]])])).sinkTo('out', printSink())
})
