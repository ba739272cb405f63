import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from '@jest/globals'
import { defineJob, json, run } from 'millrace'
import { fileSink, fileSource, iterableSource } from 'millrace/io'
import { evaluateRules } from 'millrace/rules'

const directory = mkdtempSync(join(tmpdir(), 'millrace-rules-'))
afterAll(() => rmSync(directory, { recursive: true }))

const RULES = Object.entries({
  silent: { groupBy: ['id'], absentFor: 100 },
  busy: { groupBy: ['id'], aggregate: 'count', window: 50, threshold: { operator: '>', value: 1 }, for: 20 },
  unanswered: { groupBy: ['id'], sequence: [{ match: { vc: 1 } }, { match: { vc: 2 }, absent: true }], within: 60 },
}).map(([key, value]) => ({ key, value }))

const PARTS = [
  [
    { id: 'a', ts: 0, vc: 0 },
    { id: 'b', ts: 5, vc: 1 },
    { id: 'b', ts: 10, vc: 0 },
  ],
  [
    { id: 'c', ts: 10, vc: 0 },
    { id: 'c', ts: 40, vc: 0 },
  ],
  [{ id: 'c', ts: 120, vc: 0 }],
]

/** Appends each part to the input in turn, and runs the job to its end. Returns the alerts after each run. */
async function runParts(name: string, parts: object[][]) {
  const [input, output] = [join(directory, `${name}-input.jsonl`), join(directory, `${name}-output.jsonl`)]
  const job = defineJob(name, (env) => {
    const records = env.fromSource('records', fileSource({ path: input, format: json<any>() }), {
      timestamp: ({ ts }) => ts,
    })
    const rules = env.fromSource('rules', iterableSource(RULES))
    evaluateRules('alerts', records, rules).sinkTo('output', fileSink({ path: output, format: json() }))
  })
  const outputs: string[][] = []
  for (const [index, part] of parts.entries()) {
    appendFileSync(input, part.map((record) => `${JSON.stringify(record)}\n`).join(''))
    await run(job, { checkpoints: join(directory, name), parallelism: 1 + (index % 2), logLevel: 'silent' })
    const lines = existsSync(output) ? readFileSync(output, 'utf8').split('\n').filter(Boolean) : []
    const alerts = lines.map((line) => JSON.parse(line)).sort((a, b) => a.time - b.time)
    outputs.push(alerts.map(({ ruleId, group, status, time }) => `${time} ${ruleId} ${group.id} ${status}`))
  }
  return outputs
}

test('a finished job keeps the deadlines that its input did not reach, and resumes as if it had never ended', async () => {
  const [whole] = await runParts('whole', [PARTS.flat()])
  expect(whole).toEqual([
    '30 busy b firing',
    '55 busy b resolved',
    '65 unanswered b firing',
    '100 silent a firing',
    '110 silent b firing',
  ])
  expect(await runParts('parts', PARTS)).toEqual([[], ['30 busy b firing'], whole])
})
