import { randomBytes } from 'node:crypto'
import { type Collector, defineJob, valueState } from 'millrace'
import { iterableSource } from 'millrace/io'

const keyCount = Number(process.env['KEY_COUNT'])
const passCount = Number(process.env['PASS_COUNT'])
const VALUE_BYTES = 40_000

/** Replaces each key's value once in each pass. Prints the last key's pass number, and any value that is wrong. */
export default defineJob(process.env['JOB_NAME']!, (env) => {
  const indexes = Array.from({ length: keyCount * passCount }, (_, index) => index)
  env
    .fromSource('indexes', iterableSource(indexes))
    .keyBy((index) => index % keyCount)
    .process('replace', {
      state: { document: valueState<{ pass: number; text: string }>() },
      processElement(index, { key, state }, out: Collector<string>) {
        const pass = Math.floor(index / keyCount) + 1
        const previous = state.document.value()
        const isCorrect = pass === 1 ? !previous : previous?.pass === pass - 1 && previous.text.length === VALUE_BYTES
        if (!isCorrect) out.collect(`wrong value for key ${key}`)
        state.document.update({ pass, text: randomBytes(VALUE_BYTES / 2).toString('hex') })
        if (key === keyCount - 1) out.collect(`pass ${pass}`)
      },
    })
    .print()
})

process.on('exit', () => console.error(`peak RSS: ${Math.round(process.resourceUsage().maxRSS / 1024)} MB`))
