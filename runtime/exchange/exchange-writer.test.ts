import { expect, test } from '@jest/globals'
import { defineJob, json } from 'millrace'
import { fileSource } from 'millrace/io'
import { z } from 'zod'
import { buildGraph } from '../../core/api/job.ts'
import { RECORDS_BEFORE_COMPILING } from '../../core/formats/json/validate.ts'
import { Cursor } from '../operators/cursor.ts'
import { NOT_STARTED } from '../time/progress.ts'
import { ExchangeWriter } from './exchange-writer.ts'
import { FlowControl } from '../task/flow/flow-control.ts'
import { createExecutionPlan } from '../plan/execution-plan.ts'

const TYPICAL_RECORD = '{"id":"a","tags":["x"]}'
const Tagged = z.object({ id: z.string(), tags: z.array(z.string()) })

/** Decodes `text` with a format that is warmed up on typical records, and sends it along the job's first keyed edge. */
function send(format, text, { consumers = 1, key = ({ id }) => id, time, modifyFormat = () => {} } = {}) {
  const job = defineJob('job', (env) => {
    const keyed = env.fromSource('in', fileSource({ path: 'in.jsonl', format }), time).keyBy(key)
    modifyFormat()
    for (let index = 0; index < consumers; index++) keyed.process(`operator${index}`, { processElement() {} })
  })
  const [edge] = createExecutionPlan(buildGraph(job)).sources[0].outputs
  const decode = (bytes) => format.decode(bytes, 0, bytes.length)
  const typicalBytes = Buffer.from(TYPICAL_RECORD)
  for (let count = 0; count <= RECORDS_BEFORE_COMPILING; count++) decode(typicalBytes)
  const sent = []
  const writer = new ExchangeWriter(edge, new Cursor(), new FlowControl(), 0, 1, ({ batch }) =>
    sent.push(...batch.values),
  )
  const decoded = decode(Buffer.from(text))
  writer.write(decoded)
  writer.flush(NOT_STARTED)
  expect(sent).toEqual([decoded])
  return sent[0] === decoded ? 'not copied' : 'copied'
}

test('a record that was just decoded is sent without a copy', () => {
  expect([send(json(), TYPICAL_RECORD), send(json(Tagged), TYPICAL_RECORD)]).toEqual(['not copied', 'not copied'])
})

test('it is copied if anything else may reference it', () => {
  const shared = { id: 'a' }
  expect(send(json(), TYPICAL_RECORD, { consumers: 2 })).toBe('copied')
  expect(send(json(Tagged.transform(() => shared)), TYPICAL_RECORD)).toBe('copied')
  const inner = json()
  const decode = (...record) => (inner.decode(...record), shared)
  expect(send({ ...inner, decode }, TYPICAL_RECORD)).toBe('copied')
  const altered = json()
  const original = altered.decode.bind(altered)
  const modifyFormat = () => (altered.decode = (...record) => (original(...record), shared))
  expect(send(altered, TYPICAL_RECORD, { modifyFormat })).toBe('copied')
})

test('the source text of the key selector and the timestamp function does not decide on the copy', () => {
  const getLength = (record) => record.id.length
  for (const key of [(record) => record.id, (record) => `${record.id}-${record.tags[0]}`, getLength.bind(null)]) {
    expect(send(json(), TYPICAL_RECORD, { key })).toBe('not copied')
    expect(send(json(), TYPICAL_RECORD, { key, consumers: 2 })).toBe('copied')
  }
  expect(send(json(), TYPICAL_RECORD, { time: { timestamp: (record) => Date.parse(record.at) } })).toBe('not copied')
})

test('a record that is nested too deeply is rejected on one thread as on many', () => {
  expect(() => send(json(), `{"id":"a","tags":${'['.repeat(1500)}${']'.repeat(1500)}}`)).toThrow(/nested more than/)
})

test.each([
  ['is not copied', { transfersOwnership: true }, 1, true],
  ['is copied if its source has another consumer', { transfersOwnership: true }, 2, false],
  ['is copied without transfersOwnership', {}, 1, false],
])('the output of a function that passes on decoded records %s', (_, properties, consumerCount, isOwned) => {
  const job = defineJob('job', (env) => {
    const [records, rules] = ['records', 'rules'].map((id) =>
      env.fromSource(id, fileSource({ path: id, format: json() })),
    )
    if (consumerCount > 1) records.print()
    records
      .connect(rules.broadcast({}))
      .process('route', { ...properties, processElement() {}, processBroadcastElement() {} })
      .keyBy(String)
      .process('detect', { processElement() {} })
  })
  const { outputs } = createExecutionPlan(buildGraph(job)).nodes.find(({ id }) => id === 'route')
  expect(outputs[0].ownership?.isOwned ?? false).toBe(isOwned)
})

test('a chained function with transfersOwnership owns the records that its source owns', () => {
  const job = defineJob('job', (env) => {
    env
      .fromSource('records', fileSource({ path: 'records', format: json() }))
      .process('route', { transfersOwnership: true, processElement() {} })
      .keyBy(String)
      .process('detect', { processElement() {} })
  })
  const { inputs, outputs } = createExecutionPlan(buildGraph(job)).nodes.find(({ id }) => id === 'route')
  expect(inputs[0].ownership).toBeDefined()
  expect(outputs[0].ownership).toBe(inputs[0].ownership)
})
