import { expect, test } from '@jest/globals'
import { broadcastState, defineJob } from 'millrace'
import { iterableSource } from 'millrace/io'
import { testDriver } from 'millrace/testing'

function createJob(...names: string[]) {
  const states = Object.fromEntries(names.map((name) => [name, broadcastState<'sum', number>()]))
  return defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource([]))
      .connect(env.fromSource('rules', iterableSource<number>([])).broadcast(states))
      .process('sum', {
        processElement: (_, { broadcast }, out) => out.collect(names.map((name) => broadcast[name].get('sum'))),
        processBroadcastElement(rule, { broadcast }) {
          for (const name of names) broadcast[name].put('sum', (broadcast[name].get('sum') ?? 0) + rule)
        },
      })
      .sinkTo('out', { open: () => ({ write() {} }) }),
  )
}

test('broadcast state that a new version adds gets the rules from before and after the checkpoint, once', async () => {
  const driver = await testDriver(createJob('old'))
  await driver.send('rules', 1, 2)
  await driver.checkpoint()
  await driver.send('rules', 4)
  await driver.restart({ job: createJob('old', 'added'), parallelism: 2 })
  await driver.send('in', 'record')
  expect(driver.output('out')).toEqual([[7, 7]])
  await driver.close()
})
