import { expect } from '@jest/globals'
import { broadcastState, defineJob, valueState, type BackendDescriptor, type Collector } from 'millrace'
import { hashKey } from '../../../state/key-groups.ts'
import { assertCrashProperty, createPacedSource, type Draw } from '../../test-support/crashing-run.ts'
import { createRange, StateSink } from '../../test-support/live-run.ts'

const INPUT_COUNT = 1500
const KEY_COUNT = 300
const ACTIONS = ['set', 'set', 'set', 'clear', 'register', 'delete', 'none', 'none'] as const

/** A handler call. `epoch` is the number of the sweep, or else the number of sweeps that had been requested. */
interface Call {
  key: string
  kind: 'record' | 'timer' | 'sweep'
  epoch: number
  action: (typeof ACTIONS)[number]
}

/** Each key registers the timer of one fixed time. */
function getTimerTime(key: string): number {
  return (hashKey(key, 1) >>> 0) % INPUT_COUNT
}

function createJob(draw: Draw, sink: StateSink<Call>, countCall: () => void) {
  // Sweeps come alone and in bursts.
  const inputs = createRange(INPUT_COUNT).map((time) => ({
    time,
    key: `key-${draw(`key ${time}`, KEY_COUNT)}`,
    isSweep: draw(`sweep ${time}`, 250) === 0 || draw(`burst ${time >> 2}`, 200) === 0 || time === INPUT_COUNT - 1,
  }))
  const handleCall = (kind: Call['kind'], epoch: number, name: string, ctx, out: Collector<Call>) => {
    const { key, state, timerService } = ctx
    const action = kind === 'timer' ? 'none' : ACTIONS[draw(`${key} ${name}`, ACTIONS.length)]!
    if (action === 'set') state.value.update('x'.repeat(draw(name, 20) === 0 ? 9000 : 10))
    if (action === 'clear') state.value.clear()
    if (action === 'register') timerService.registerEventTimeTimer(getTimerTime(key))
    if (action === 'delete') timerService.deleteEventTimeTimer(getTimerTime(key))
    out.collect({ key, kind, epoch, action })
    countCall()
  }
  const job = defineJob('sweep-model', (env) => {
    const input = env.fromSource('in', createPacedSource(inputs), { timestamp: ({ time }) => time })
    const sweeps = input.filter(({ isSweep }) => isSweep).broadcast({ counts: broadcastState<string, number>() })
    input
      .keyBy(({ key }) => key)
      .connect(sweeps)
      .process('sweep', {
        state: { value: valueState<string>() },
        processElement: ({ time }, ctx, out: Collector<Call>) =>
          handleCall('record', ctx.broadcast.counts.get('sweeps') ?? 0, `record ${time}`, ctx, out),
        onTimer: (_, ctx, out) => handleCall('timer', ctx.broadcast.counts.get('sweeps') ?? 0, '', ctx, out),
        processBroadcastElement(_, { broadcast, applyToKeyedState }) {
          broadcast.counts.put('sweeps', (broadcast.counts.get('sweeps') ?? 0) + 1)
          applyToKeyedState(broadcast.counts.get('sweeps'))
        },
        processKeyedState: (epoch: number, ctx, out) => handleCall('sweep', epoch, `sweep ${epoch}`, ctx, out),
      })
      .sinkTo('out', sink)
  })
  return { job, sweepCount: inputs.filter(({ isSweep }) => isSweep).length }
}

/** Returns how the calls of one key differ from those of a job that sweeps all keys at once. */
function findViolation(calls: readonly Call[], sweepCount: number): string | undefined {
  let [hasValue, hasTimer, epoch] = [false, false, 0]
  for (const [index, call] of calls.entries()) {
    const hasState = hasValue || hasTimer
    if (call.kind === 'sweep' && !hasState) return `call ${index} swept a key without state`
    if (hasState && call.epoch !== epoch + Number(call.kind === 'sweep')) return `call ${index} follows sweep ${epoch}`
    if (call.kind === 'timer' && !hasTimer) return `call ${index} is of a deleted timer`
    hasValue = call.action === 'set' || (hasValue && call.action !== 'clear')
    hasTimer = call.action === 'register' || (hasTimer && call.action !== 'delete' && call.kind !== 'timer')
    epoch = call.epoch
  }
  if (hasTimer) return 'its timer did not fire'
  return hasValue && epoch !== sweepCount ? `its last sweep is ${epoch} of ${sweepCount}` : undefined
}

/** Checks that each key gets each sweep once and in order, through crashes and rescales. */
export async function checkSweepModel(createBackend: () => BackendDescriptor, numRuns: number): Promise<void> {
  const options = { createBackend, numRuns, seed: 14, maxCallCount: 1500, smallCacheBytes: 30_000 }
  await assertCrashProperty(options, async (draw, runJob) => {
    const sink = new StateSink<Call>()
    const { sweepCount } = createJob(draw, sink, () => {})
    await runJob((countCall) => createJob(draw, sink, countCall).job)

    expect(sink.values.filter(({ kind }) => kind === 'record')).toHaveLength(INPUT_COUNT)
    for (const calls of Map.groupBy(sink.values, ({ key }) => key).values()) {
      const violation = findViolation(calls, sweepCount)
      expect(violation && { violation, calls }).toBeUndefined()
    }
  })
}
