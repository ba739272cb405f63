import { expect } from '@jest/globals'
import {
  aggregatingState,
  defineJob,
  listState,
  mapState,
  sideOutput,
  valueState,
  type BackendDescriptor,
  type Collector,
  type FailedRecord,
} from 'millrace'
import { hashKey } from '../../../state/key-groups.ts'
import { assertCrashProperty, type Draw } from '../../test-support/crashing-run.ts'
import { createRange, StateSink } from '../../test-support/live-run.ts'
import { createDeadLetterSource } from './dead-letter-source.ts'

const RECORD_COUNT = 600
const KEY_COUNT = 12
const STEPS_PER_RECORD = 6
/** Later than all records, so that only the end of input fires timers. */
const TIMER_BASE = 1_000_000
const audit = sideOutput<Output>('audit')

interface Input {
  index: number
  key: string
}
interface Output extends Input {
  content: unknown
}

/** What a handler can do, on the runtime's handles or on the model's plain values. */
interface Target {
  state: any
  timerService: { registerEventTimeTimer(time: number): void; deleteEventTimeTimer(time: number): void }
  emit: (content: unknown, isSideOutput?: boolean) => void
}

const STEPS: ((target: Target, n: number) => void)[] = [
  ({ state }, n) => state.value.update({ total: (state.value.value()?.total ?? 0) + n }),
  ({ state }, n) => n % 4 === 0 && state.value.clear(),
  ({ state }, n) => state.list.add(n),
  ({ state }, n) => state.list.update(state.list.get().slice(n % 3)),
  ({ state }, n) => state.map.put(n % 9, 'x'.repeat(n * 9)),
  ({ state }, n) => state.map.put(n % 9, n),
  ({ state }, n) => state.map.remove(n % 9),
  ({ state }, n) => n % 10 === 0 && state.map.clear(),
  ({ state }, n) => state.seen.add(`value number ${n}`.repeat(3)),
  ({ timerService }, n) => timerService.registerEventTimeTimer(TIMER_BASE + (n % 5)),
  ({ timerService }, n) => timerService.deleteEventTimeTimer(TIMER_BASE + (n % 5)),
  ({ emit }, n) => emit(n, n % 2 === 0),
]

const seenFunction = {
  createAccumulator: () => ({ count: 0, values: new Set<string>() }),
  add: (value: string, seen) => (seen.count++, seen.values.add(value), seen),
  getResult: ({ count, values }) => `${count} ${hashKey([...values].join(), 0)}`,
}

/** Returns the operator that fails on `record`, if any does. */
function getFailingOperator({ index }: Input, draw: Draw): string | undefined {
  return ['map', 'keyBy', 'mapAsync', 'process', 'process', 'process', 'process'][draw(`failure ${index}`, 25)]
}

function handleRecord(record: Input, target: Target, draw: Draw): void {
  const { state, emit } = target
  const fails = getFailingOperator(record, draw) === 'process'
  const stepCount = fails ? draw(`steps ${record.index}`, STEPS_PER_RECORD + 1) : STEPS_PER_RECORD
  for (const step of createRange(stepCount))
    STEPS[draw(`step ${record.index} ${step}`, STEPS.length)]!(target, draw(`n ${record.index} ${step}`, 100))
  if (fails && record.index % 2 === 0) state.list.add(() => 'unstorable')
  if (fails) throw new Error('poison')
  emit([state.value.value(), state.list.get(), hashKey(JSON.stringify(state.map.entries()), 0), state.seen.get()])
}

/** Runs the records that do not fail on plain values. Returns each key's output, ending with its timers. */
function computeExpectedOutput(records: readonly Input[], draw: Draw): Output[] {
  const output: Output[] = []
  for (const [key, keyRecords] of Map.groupBy(records, (record) => record.key)) {
    let [value, list, seen]: any[] = [undefined, [], undefined]
    const [map, timers] = [new Map(), new Set<number>()]
    const state = {
      value: { value: () => value, update: (next) => (value = next), clear: () => (value = undefined) },
      list: { get: () => [...list], add: (item) => list.push(item), update: (items) => (list = items) },
      map: {
        put: (k, v) => map.set(k, v),
        remove: (k) => map.delete(k),
        clear: () => map.clear(),
        entries: () => [...map],
      },
      seen: {
        add: (item) => seenFunction.add(item, (seen ??= seenFunction.createAccumulator())),
        get: () => seen && seenFunction.getResult(seen),
      },
    }
    const timerService = {
      registerEventTimeTimer: (time) => timers.add(time),
      deleteEventTimeTimer: (time) => timers.delete(time),
    }
    for (const record of keyRecords.filter((each) => !getFailingOperator(each, draw)))
      handleRecord(record, { state, timerService, emit: (content) => output.push({ ...record, content }) }, draw)
    for (const time of [...timers].toSorted((a, b) => a - b)) output.push({ key, index: time, content: 'timer' })
  }
  return output
}

function createJob(
  records: Input[],
  draw: Draw,
  sink: StateSink<Output>,
  letters: StateSink<FailedRecord>,
  countCall: () => void,
) {
  const failIn = (operator: string) => (record: Input) => {
    if (getFailingOperator(record, draw) === operator) throw new Error('poison')
    return record
  }
  return defineJob(
    'failure-model',
    (env) => {
      const results = env
        .fromSource('in', createDeadLetterSource(records, letters), { timestamp: ({ index }) => index })
        .map(failIn('map'))
        .mapAsync(async (record) => failIn('mapAsync')(record), { concurrency: 8 })
        .keyBy((record) => failIn('keyBy')(record).key)
        .process('process', {
          state: {
            value: valueState({ ttl: records.length % 2 === 0 ? '1h' : undefined }),
            list: listState({ ttl: '1h' }),
            map: mapState({ ttl: records.length % 2 === 0 ? undefined : '1h' }),
            seen: aggregatingState(seenFunction),
          },
          processElement(record, ctx, out: Collector<Output>) {
            countCall()
            const emit: Target['emit'] = (content, isSideOutput) =>
              isSideOutput ? ctx.output(audit, { ...record, content }) : out.collect({ ...record, content })
            handleRecord(record, { state: ctx.state, timerService: ctx.timerService, emit }, draw)
          },
          onTimer: (time, { key }, out) => out.collect({ key, index: time, content: 'timer' }),
        })
      results.union(results.getSideOutput(audit)).sinkTo('out', sink)
    },
    { onError: 'dead-letter' },
  )
}

/** Checks that a record that throws leaves nothing but one dead letter, through crashes and rescales. */
export async function checkFailureModel(createBackend: () => BackendDescriptor, numRuns: number): Promise<void> {
  const options = { createBackend, numRuns, seed: 17, maxCallCount: 250, smallCacheBytes: 20_000 }
  await assertCrashProperty(options, async (draw, runJob) => {
    const records = createRange(RECORD_COUNT + draw('parity', 2)).map((index) => ({
      index,
      key: `key-${draw(`key ${index}`, KEY_COUNT)}`,
    }))
    const sink = new StateSink<Output>()
    const letters = new StateSink<FailedRecord>()
    await runJob((countCall) => createJob(records, draw, sink, letters, countCall))

    const sortOutput = (output: Output[]) =>
      output.map((each) => JSON.stringify([each.key, each.index, each.content])).toSorted()
    expect(sortOutput(sink.values)).toEqual(sortOutput(computeExpectedOutput(records, draw)))
    const failures = letters.values.map(
      ({ position, operatorId }) => [position, /^[a-zA-Z]+/.exec(operatorId)![0]] as const,
    )
    expect(failures.toSorted(([a], [b]) => a - b)).toEqual(
      records.flatMap((record) =>
        getFailingOperator(record, draw) ? [[record.index, getFailingOperator(record, draw)]] : [],
      ),
    )
  })
}
