import { readFileSync } from 'node:fs'
import { expect } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, session, sideOutput, sliding, tumbling, type Job, type WindowedStream } from 'millrace'
import type { DataStream, WindowAssigner, WindowResult } from 'millrace'
import type { TestDriverOptions } from 'millrace/testing'
import { iterableSource } from 'millrace/io'
import { arbitraryDisturbances, toMultiset, runDisturbed } from '../../../time/test-support/driving.ts'

export type Input = [key: string, timestamp: number, value: number]

/** The output of Apache Flink 2.2.0 for seeded random input. */
export interface Vector {
  seed: number
  window: { type: 'tumbling' | 'sliding' | 'session'; size: number; slide: number; gap: number }
  maxOutOfOrderness: number
  allowedLateness: number
  input: Input[]
  fired: [key: string, start: number, end: number, sum: number][]
  late: Input[]
}

export const vectors = readFileSync(new URL('fixtures/windows.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line) as Vector)

type SumFunction = (windows: WindowedStream<string, Input>) => DataStream<WindowResult<string, unknown>>

/** Implementations of a window sum. Most mutate their arguments, to expose any object that is wrongly shared. */
const implementations: Record<string, SumFunction> = {
  aggregate: (windows) =>
    windows.aggregate('sum', {
      createAccumulator: () => 0,
      add: (input, sum) => sum + input[2],
      getResult: (sum) => sum,
      merge: (a, b) => a + b,
    }),
  'aggregate in place': (windows) => {
    const empty: number[] = []
    return windows.aggregate('sum', {
      createAccumulator: () => empty,
      add: (input, values) => (values.push(input[2]), values),
      getResult: (values) => values.splice(0).reduce((a, b) => a + b),
      merge: (a, b) => (b.push(...a.splice(0)), b),
    })
  },
  reduce: (windows) => windows.reduce('sum', (a, b) => ((b[2] += a[2]), (a[2] = NaN), b)),
  process: (windows) => windows.process('sum', (inputs) => inputs.reduce((sum, input) => sum + Number(input.pop()), 0)),
}

/** Selects the implementations in round-robin order. */
export function selectImplementation(index: number): string {
  const names = Object.keys(implementations)
  return names[index % names.length]!
}

function createAssigner({ type, size, slide, gap }: Vector['window']): WindowAssigner {
  if (type === 'session') return session(gap)
  return type === 'sliding' ? sliding(size, slide) : tumbling(size)
}

function createJob({ window, maxOutOfOrderness, allowedLateness }: Vector, sum: SumFunction): Job {
  const lateData = sideOutput<Input>('late')
  return defineJob('vectors', (env) => {
    const sums = sum(
      env
        .fromSource('in', iterableSource<Input>([]), { timestamp: (input) => input[1], maxOutOfOrderness })
        .keyBy((input) => input[0])
        .window(createAssigner(window), { allowedLateness, lateData }),
    )
    sums
      .map(({ key, start, end, value }) => [key, start, end, Array.isArray(value) ? value.pop() : value])
      .print('fired')
    sums.getSideOutput(lateData).print('late')
  })
}

/** Runs a case in batches of random size, with checkpoints, crashes and rescales between them. */
export async function checkVector(
  vector: Vector,
  implementation: string,
  options: TestDriverOptions = {},
): Promise<void> {
  const [plan] = await fc.sample(arbitraryDisturbances(vector.input.length), {
    seed: vector.seed * 31 + implementation.length,
    numRuns: 1,
  })
  const inputs = vector.input.map((input) => ['in', input] as const)
  const output = await runDisturbed(createJob(vector, implementations[implementation]!), inputs, plan!, options)
  expect(toMultiset(output('fired'))).toEqual(toMultiset(vector.fired))
  expect(toMultiset(output('late'))).toEqual(toMultiset(vector.late))
}
