import { readFileSync } from 'node:fs'
import { expect } from '@jest/globals'
import { defineJob, type Table } from 'millrace'
import { iterableSource } from 'millrace/io'
import type { TestDriverOptions } from 'millrace/testing'
import { createTestDriver } from '../../test-support/drive.ts'
import { addTable, toRows } from './tables.ts'

/** The output of Kafka Streams 4.4.0 for seeded random input. */
export interface Vector {
  seed: number
  steps: [topic: string, key: string, value: string | null][]
  snapshots: ({ stepCount: number } & Record<string, unknown>)[]
  streamJoin: string[]
  streamLeftJoin: string[]
}

export const vectors = readFileSync(new URL('fixtures/tables.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line) as Vector)

const joinSides = (left?: string, right?: string) => `${left ?? null}|${right ?? null}`
const getCustomer = (order: string) => (order.startsWith('-') ? null : order.split(':')[0]!)
const getAmount = (order: string) => Number(order.split(':')[1])

const job = defineJob('tables', (env) => {
  const [customers, profiles, orders] = ['customers', 'profiles', 'orders'].map((id) => addTable<string>(env, id))
  const clicks = env.fromSource('clicks', iterableSource<{ key: string; value: string }>([])).keyBy(({ key }) => key)
  clicks.join('stream-join', customers!, ({ value }, row) => joinSides(value, row)).print('streamJoin')
  clicks.leftJoin('stream-left-join', customers!, ({ value }, row) => joinSides(value, row)).print('streamLeftJoin')
  const tables: Record<string, Table<string, string>> = {
    join: customers!.join('inner', profiles!, joinSides),
    leftJoin: customers!.leftJoin('left', profiles!, joinSides),
    outerJoin: customers!.outerJoin('outer', profiles!, joinSides),
    foreignKeyJoin: orders!.join('foreign', customers!, joinSides, { foreignKey: getCustomer }),
    foreignKeyLeftJoin: orders!.leftJoin('foreign-left', customers!, joinSides, { foreignKey: getCustomer }),
    totals: orders!.groupBy(getCustomer).aggregate('sum', {
      createAccumulator: () => ({ count: 0, sum: 0 }),
      add: (order, { count, sum }) => ({ count: count + 1, sum: sum + getAmount(order) }),
      retract: (order, { count, sum }) => ({ count: count - 1, sum: sum - getAmount(order) }),
      getResult: ({ count, sum }) => `${count}:${sum}`,
    }),
  }
  for (const [name, table] of Object.entries(tables)) table.toStream().print(name)
})

/**
 * Crashes and rescales after every `crashInterval` steps, from an offset that depends on the seed. Each checkpoint is
 * up to two steps before its crash.
 */
export async function checkVector(vector: Vector, crashInterval: number, options?: TestDriverOptions): Promise<void> {
  const driver = await createTestDriver(job, options)
  for (const [index, [topic, key, value]] of vector.steps.entries()) {
    await driver.send(topic, { key, value })
    const phase = index + vector.seed
    if ((phase + (vector.seed % 3)) % crashInterval === 0) await driver.checkpoint()
    if (phase % crashInterval === 0) await driver.restart({ parallelism: 1 + ((phase / crashInterval) % 3) })
    const { stepCount, ...expected } = vector.snapshots.find((snapshot) => snapshot.stepCount === index + 1) ?? {}
    for (const [name, rows] of Object.entries(expected))
      expect({ name, stepCount, rows: toRows(driver.output(name)) }).toEqual({ name, stepCount, rows })
  }
  expect(driver.output('streamJoin')).toEqual(vector.streamJoin)
  expect(driver.output('streamLeftJoin')).toEqual(vector.streamLeftJoin)
}
