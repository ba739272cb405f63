import { describe, expect, test } from '@jest/globals'
import { defineJob, sideOutput, type Collector, type DataStream, type Environment } from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { startLiveRun } from '../test-support/live-run.ts'

const sideTag = sideOutput<number>('sideTag')

function ignoreErrors(action: () => void) {
  try {
    action()
  } catch {}
}

function throwError(): never {
  throw new Error('downstream failure')
}

const upstreams: Record<string, (env: Environment) => DataStream<number>> = {
  'out.collect': (env) =>
    env.fromSource('in', iterableSource([1])).process('catch', {
      processElement: (n, _, out: Collector<number>) => ignoreErrors(() => out.collect(n)),
    }),
  'ctx.output': (env) =>
    env
      .fromSource('in', iterableSource([1]))
      .process('catch', { processElement: (n, { output }) => ignoreErrors(() => output(sideTag, n)) })
      .getSideOutput(sideTag),
  'out.collect in a timer': (env) =>
    env
      .fromSource('in', iterableSource([1]), { timestamp: (n) => n })
      .keyBy((n) => n)
      .process<number>('catch', {
        processElement: (n, { timerService }) => timerService.registerEventTimeTimer(n),
        onTimer: (time, _, out) => ignoreErrors(() => out.collect(time)),
      }),
  "a source's emit": (env) =>
    env.fromSource<number, {}>('in', {
      open(context) {
        const partition = context.addPartition('only')
        return { poll: () => (ignoreErrors(() => partition.emit(1, 0)), 'finished') }
      },
    }),
  "a generator's yield": (env) =>
    env.fromSource('in', iterableSource([1])).flatMap(function* (n) {
      try {
        yield n
      } catch {}
    }),
}

const downstreams: Record<string, (stream: DataStream<number>) => void> = {
  'a sink': (stream) => stream.sinkTo('out', { open: () => ({ write: throwError }) }),
  'a chained operator': (stream) => stream.map(throwError).print(),
  keyBy: (stream) => stream.keyBy(throwError).print(),
}

describe.each(Object.keys(upstreams))('a catch around %s', (upstream) => {
  test.each(Object.keys(downstreams))('cannot swallow the failure of %s', async (downstream) => {
    const job = defineJob('job', (env) => downstreams[downstream](upstreams[upstream](env)))
    await expect(startLiveRun(new CheckpointFixture(), job).done).rejects.toMatchObject({
      code: 'HANDLER_FAILED',
      message: expect.stringContaining('downstream failure'),
    })
  })
})

test('a handler can still catch its own errors', async () => {
  const written = []
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource([1]))
      .process('catch', {
        processElement: (n, _, out: Collector<number>) => (ignoreErrors(throwError), out.collect(n)),
      })
      .sinkTo('out', { open: () => ({ write: (n) => void written.push(n) }) }),
  )
  await startLiveRun(new CheckpointFixture(), job).done
  expect(written).toEqual([1])
})
