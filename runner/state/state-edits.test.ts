import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from '@jest/globals'
import { iterableSource } from '../../connectors/io/index.ts'
import { defineJob, listState, mapState, openState, run, start, valueState } from '../../index.ts'
import { deleteKeyState, setKeyState } from './key-edits.ts'
import { exportState, importState } from './state-transfer.ts'
import { stringifyTaggedJson } from './tagged-json.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-edits-'))
afterAll(() => rmSync(directory, { recursive: true }))

const FAR_FUTURE = 4e12
const serializer = { serialize: (text: string) => Buffer.from(text), deserialize: (bytes: Buffer) => bytes.toString() }

/** Each record adds its amount to its key. */
const job = defineJob<{ input: [key: string | number, amount: number][] | (() => AsyncIterable<never>) }>(
  'accounts',
  (env) => {
    env
      .fromSource('input', iterableSource<[string | number, number]>(env.params.input))
      .keyBy(([key]) => key)
      .process('account', {
        state: {
          total: valueState<bigint>(),
          history: listState<{ at: Date; bytes: Buffer }>({ ttl: '1h' }),
          byAmount: mapState<number | object, Set<number>>(),
          note: valueState<string>({ serializer }),
        },
        processElement([key, amount], { state, timerService }) {
          state.total.update((state.total.value() ?? 0n) + BigInt(amount))
          state.history.add({ at: new Date(amount), bytes: Buffer.alloc(key === 'large' ? 5000 : 1, amount) })
          state.byAmount.putAll([
            [amount, new Set([amount])],
            [{ amount }, new Set()],
          ])
          state.note.update(`${state.note.value() ?? ''}${amount}`)
          timerService.registerProcessingTimeTimer(FAR_FUTURE + amount)
        },
        onTimer: (_, { state }) => state.note.update('fired'),
      })
  },
)

class Fixture {
  readonly source = { job: job.name, checkpoints: mkdtempSync(join(directory, 'checkpoints-')) }
  private readonly input: [string | number, number][] = []

  /** Runs the job until it has processed `records`. It resumes after those of earlier runs. */
  async run(...records: [string | number, number][]): Promise<this> {
    this.input.push(...records)
    const { checkpoints } = this.source
    await run(job, { checkpoints, parallelism: 2, params: { input: this.input }, logLevel: 'silent' })
    return this
  }

  async getState(key: string | number) {
    const reader = await openState(this.source)
    return reader.get('account', key).finally(() => reader.close())
  }

  async exportLines(): Promise<string[]> {
    let text = ''
    await exportState(this.source, undefined, async (lines) => void (text += lines))
    return text.split('\n').filter(Boolean).sort()
  }

  importText(text: string | Buffer, options = {}) {
    const path = join(directory, 'import.jsonl')
    writeFileSync(path, text)
    return importState(path, { ...this.source, ...options })
  }

  listFiles(): string[] {
    return readdirSync(this.source.checkpoints, { recursive: true, encoding: 'utf8' }).sort()
  }
}

test('set replaces the named states in one checkpoint, and the job continues from them', async () => {
  const fixture = await new Fixture().run(['a', 1], ['large', 2], ['b', 3])
  const files = fixture.listFiles()
  const preview = await setKeyState('a', '{"total":{"$bigint":"10"}}', { ...fixture.source, dryRun: true })
  expect(preview).toMatchObject({ before: { total: 1n }, after: { total: 10n }, checkpointId: undefined })
  expect(fixture.listFiles()).toEqual(files)

  const first = await setKeyState('a', '{"total":{"$bigint":"10"}}', fixture.source)
  const second = await setKeyState('large', '[]', { ...fixture.source, name: 'history' })
  expect(second.checkpointId).toBe(first.checkpointId! + 1)
  await setKeyState('new', '{"byAmount":{"x":1}}', fixture.source)
  await fixture.run(['a', 5], ['large', 5])
  expect(await fixture.getState('a')).toMatchObject({ total: 15n, note: Buffer.from('15') })
  expect(await fixture.getState('large')).toMatchObject({ total: 7n, history: [{ at: new Date(5) }] })
  expect(await fixture.getState('b')).toMatchObject({ total: 3n })
  expect(await fixture.getState('new')).toEqual({ byAmount: new Map([['x', 1]]) })
})

test("delete removes a key's states and timers, or one state", async () => {
  const fixture = await new Fixture().run(['a', 1], ['large', 2], ['b', 3])
  await deleteKeyState('large', fixture.source)
  await deleteKeyState('a', { ...fixture.source, name: 'total' })
  await fixture.run()
  const lines = (await fixture.exportLines()).map((line) => JSON.parse(line))
  expect(lines.map(({ key, state, timers }) => [key, Object.keys(state), timers])).toEqual([
    ['a', ['history', 'byAmount', 'note'], { processing: [FAR_FUTURE + 1] }],
    ['b', ['total', 'history', 'byAmount', 'note'], { processing: [FAR_FUTURE + 3] }],
  ])
})

test('a new key takes the type of the others, and an ambiguous one is refused', async () => {
  const fixture = await new Fixture().run([1, 1])
  expect((await setKeyState('2', '{}', fixture.source)).key).toBe(2)
  expect((await setKeyState("'1'", '{"total":0}', fixture.source)).key).toBe('1')
  await expect(deleteKeyState('1', fixture.source)).rejects.toThrow('Choose one with --key-type')
  expect((await deleteKeyState('1', { ...fixture.source, keyType: 'string' })).before).toEqual({ total: 0 })
})

test('export and then import into another job loses nothing', async () => {
  const records = Array.from({ length: 1200 }, (_, index): [string | number, number] => [
    index % 2 ? index % 501 : `k${index % 7}`,
    index,
  ])
  const original = await new Fixture().run(...records, ['large', 1], ['large', 2])
  const lines = await original.exportLines()
  const copy = await new Fixture().run()
  expect((await copy.importText(lines.join('\n'))).keys).toEqual({ account: 509 })
  await copy.run()
  expect(await copy.exportLines()).toEqual(lines)
  for (const key of ['large', 'k3', 5]) expect(await copy.getState(key)).toEqual(await original.getState(key))
})

test('a value keeps its shared references through import and export', async () => {
  const shared = { count: 1 }
  const line = `{"step":"account","key":"a","state":{"total":${stringifyTaggedJson([shared, shared], true)}},"versions":{"total":1}}`
  const fixture = await new Fixture().run()
  await fixture.importText(line)
  expect(await fixture.exportLines()).toEqual([expect.stringContaining('$encoded')])
  expect(await fixture.exportLines()).toEqual([line])
})

test('imported timers fire, and imported items expire by their last access', async () => {
  const fixture = await new Fixture().run()
  await fixture.importText(
    '{"key":"a","state":{"history":[1,2]},"lastAccess":{"history":[0,4e12]},"timers":{"processing":[1]}}',
  )
  const input = async function* () {
    yield* await new Promise<never[]>(() => {})
  }
  const { checkpoints } = fixture.source
  await using handle = await start(job, { checkpoints, params: { input }, logLevel: 'silent' })
  const expected = { history: [2], note: Buffer.from('fired') }
  while (JSON.stringify(await handle.getState('account', 'a')) !== JSON.stringify(expected))
    await new Promise(setImmediate)
  await handle.stop()
  expect(await fixture.getState('a')).toEqual(expected)
})

test('an import keeps the states that a line does not name, unless it replaces keys', async () => {
  const fixture = await new Fixture().run(['a', 1], ['b', 2])
  await fixture.importText('\ufeff\r\n {"key":"a","state":{"total":8}} \r\n\t\r\n{"key":"a","state":{"total":9}}\r\n')
  await fixture.importText('{"key":"b","state":{"total":7}}', { replace: true })
  expect(await fixture.getState('a')).toMatchObject({ total: 9, note: Buffer.from('1') })
  expect(await fixture.exportLines()).toContain(
    '{"step":"account","key":"b","state":{"total":7},"versions":{"total":1}}',
  )
})

test('bad input names its cause and line, and changes nothing', async () => {
  const fixture = await new Fixture().run(['a', 1])
  const files = fixture.listFiles()
  const badLines = [
    ['{"key":"b","state":{"total":1}', 'not valid JSON'],
    ['[1]', 'expected an object'],
    ['{"key":"b","value":1}', "unknown field 'value'"],
    ['{"state":{"total":1}}', '"key" must be a string, a number or a bigint, not undefined'],
    ['{"key":"b"}', '"state" must be an object'],
    [
      '{"step":"acount","key":"b","state":{}}',
      "Job 'accounts' has no operator 'acount' with keyed state. It has: account",
    ],
    ['{"key":"b","state":{"totl":1}}', "Operator 'account' has no keyed state 'totl'"],
    ['{"key":"b","state":{"history":1}}', '.* takes an array, not 1'],
    ['{"key":"b","state":{"byAmount":[1]}}', '.* takes an object, or an array of'],
    ['{"key":"b","state":{"note":"text"}}', ".* takes its serializer's"],
    ['{"key":"b","state":{"total":1},"versions":{"total":2}}', '.* has version 1, but the line has version 2'],
    ['{"key":"b","state":{},"timers":{"event":["1"]}}', '"timers.event" must be an array of epoch milliseconds'],
    ['{"key":"b","state":{"history":[1]},"lastAccess":{"history":[]}}', '"lastAccess.history" has 0 timestamps'],
    [`{"key":"b","state":{"total":${'['.repeat(2000)}${']'.repeat(2000)}}}`, '.* is nested more than 1000 deep'],
  ]
  for (const [line, cause] of badLines) {
    await expect(fixture.importText(`{"key":"a","state":{"total":5}}\n\n${line}\n`)).rejects.toThrow(
      new RegExp(`import.jsonl, line 3: ${cause}`),
    )
  }
  await expect(fixture.importText(Buffer.from('\ufeff{}\n', 'utf16le'))).rejects.toThrow('is UTF-16 text')
  await expect(importState(join(directory, 'missing'), fixture.source)).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await expect(setKeyState('a', '5', fixture.source)).rejects.toThrow('Give states by name')
  await expect(setKeyState('a', '{}', { ...fixture.source, step: 'input' })).rejects.toThrow("no operator 'input'")
  await expect(deleteKeyState('z', fixture.source)).rejects.toThrow('The key z has no committed state')
  await expect(deleteKeyState('a', { ...fixture.source, name: 'x' })).rejects.toThrow("no keyed state 'x'")
  expect(fixture.listFiles()).toEqual(files)
})
