import { expect, test } from '@jest/globals'
import { iterableSource } from '../../connectors/io/index.ts'
import { defineJob, listState, mapState, valueState } from '../../index.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import { testDriver } from './index.ts'

const job = defineJob<{ increment?: number }>('totals', (env) => {
  const { increment = 1 } = env.params
  env
    .fromSource('words', iterableSource<string>([]))
    .keyBy((word) => word)
    .process('count', {
      state: { total: valueState<number>(), history: listState<{ total: number }>(), seen: mapState<string, Date>() },
      processElement(word, { state, log }) {
        if (word === 'reset') return state.total.update(undefined)
        const total = (state.total.value() ?? 0) + increment
        state.total.update(total)
        state.history.add({ total })
        state.seen.put(word, new Date(total))
        if (word !== 'log') return
        log.info('plain')
        log.warn({ total }, 'with fields')
        log.error(new Error('failed'))
      },
    })
})

test('the build function reads params, which a restart keeps or replaces', async () => {
  const driver = await testDriver(job, { params: { increment: 10 } })
  await driver.send('words', 'a')
  await driver.checkpoint()
  await driver.restart({ parallelism: 2 })
  await driver.send('words', 'a')
  await driver.checkpoint()
  await driver.restart({ params: { increment: 100 } })
  await driver.send('words', 'a')
  expect(await driver.getState('count', 'a')).toMatchObject({ total: 120 })
  await driver.close()
  await expect(testDriver(job, { params: ['a'] })).rejects.toThrow('params must be an object')
})

test('getState returns a copy of the states of one key, from the subtask that owns it', async () => {
  const driver = await testDriver(job, { parallelism: 3 })
  await driver.send('words', 'a', 'b', 'a', 'reset')
  const expected = { total: 2, history: [{ total: 1 }, { total: 2 }], seen: new Map([['a', new Date(2)]]) }
  const states = await driver.getState<typeof expected>('count', 'a')
  expect(states).toEqual(expected)
  states!.history[0]!.total = 99
  expect(await driver.getState('count', 'a')).toEqual(expected)
  expect(await driver.getState('count', 'b')).toMatchObject({ total: 1 })
  expect(await driver.getState('count', 'unknown')).toBeUndefined()
  expect(await driver.getState('count', 'reset')).toBeUndefined()
  await expect(driver.getState('words', 'a')).rejects.toThrow("no operator 'words' with keyed state. It has: count")
  await driver.close()
})

test('ctx.log binds the operator and the subtask', async () => {
  const entries: unknown[] = []
  const logger = createRelayLogger((...entry) => 'operator' in entry[1] && entries.push(entry))
  const driver = await testDriver(job, { logger })
  await driver.send('words', 'log')
  const bindings = { component: 'handler', operator: 'count', subtask: 0 }
  expect(entries).toEqual([
    ['info', bindings, 'plain'],
    ['warn', { ...bindings, total: 1 }, 'with fields'],
    ['error', { ...bindings, err: new Error('failed') }, 'failed'],
  ])
  await driver.close()
})
