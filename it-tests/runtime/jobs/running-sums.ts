// Sums by key, through two exchanges, into files. It kills its own process on reaching the record CRASH_AT.
import { defineJob, json } from 'millrace'
import { fileSink, iterableSource } from 'millrace/io'

const { OUTPUT = '', CRASH_AT, THROW_AT } = process.env
const records = Array.from({ length: 20_000 }, (_, n) => ({ key: n % 500, n, sum: n }))

export default defineJob('running-sums', (env) => {
  env
    .fromSource('numbers', iterableSource(records))
    .keyBy(({ key }) => key)
    .reduce('sum', ({ sum }, record) => ({ ...record, sum: sum + record.n }))
    .rebalance()
    .mapAsync(async (record) => {
      if (record.n === Number(CRASH_AT)) process.kill(process.pid, 'SIGKILL')
      if (record.n === Number(THROW_AT)) throw new Error('no such service')
      return record
    })
    .sinkTo('files', fileSink({ directory: OUTPUT, format: json() }))
})
