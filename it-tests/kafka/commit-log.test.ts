import { expect, test } from '@jest/globals'
import { kafkaSink } from 'millrace/kafka'
import { getMarkerTopic } from '../../connectors/kafka/transactions/names.ts'
import { text } from '../../core/formats/index.ts'
import { createTopic, produce, readCommitted, createUniqueName, waitFor, waitForCommitted } from '../support/index.ts'
import {
  createErrorMatcher,
  openLog,
  openSink,
  acquireLog,
  range,
  stopConnectorsAfterEach,
} from './test-support/harness.ts'

stopConnectorsAfterEach()

async function createOutput() {
  const topic = await createTopic()
  const { send } = await openSink(kafkaSink({ topic, format: text() }))
  const waitForValues = async (count: number) => (await waitForCommitted(topic, count)).map(({ value }) => value)
  return { topic, send, waitForValues }
}

const fenced = createErrorMatcher('FENCED', /Another copy of the job .* has taken over/)

test('output and marker commit atomically, and a transaction that a crash left open is aborted', async () => {
  const { send, waitForValues } = await createOutput()
  const jobName = `${createUniqueName()} ../Größe_${'x'.repeat(300)}`
  expect(await (await openLog({ jobName })).log.peek()).toBeUndefined()
  const first = await acquireLog({ jobName })
  expect(first.marker).toBeUndefined()
  await first.commit('one', await send(['a']))
  await first.write(await send(['lost']))
  first.log.commit('never', new Promise(() => {})).catch(() => {})
  expect(await (await openLog({ jobName })).log.peek()).toBe('one')
  first.crash()

  const second = await acquireLog({ jobName })
  expect(second.marker).toBe('one')
  await second.commit('two', await send(['b']))
  expect(await waitForValues(2)).toEqual(['a', 'b'])
  expect(await second.log.peek()).toBe('two')
})

test('several sinks share the transaction: all their output commits, or none', async () => {
  const sinks = [await createOutput(), await createOutput()]
  const sendToAll = async (value: string) =>
    (await Promise.all(sinks.map(({ send }) => send([value])))).flatMap((chunks) => chunks.splice(0))
  const first = await acquireLog()
  await first.write(await sendToAll('lost'))
  first.crash()
  await (await acquireLog({ jobName: first.jobName })).commit('one', await sendToAll('kept'))
  for (const { waitForValues } of sinks) expect(await waitForValues(1)).toEqual(['kept'])
})

test('nothing is committed if the files were not stored, and the owner can continue', async () => {
  const { send, waitForValues } = await createOutput()
  const owner = await acquireLog()
  await owner.commit('one')
  await owner.write(await send(['lost']))
  await expect(owner.log.commit('two', Promise.reject(new Error('disk full')))).rejects.toThrow('disk full')
  await expect(owner.commit('three')).rejects.toThrow('disk full')
  expect(await owner.log.recover()).toBe('one')
  await owner.commit('two', await send(['a']))
  expect(await waitForValues(1)).toEqual(['a'])
})

test('a successor fences the owner permanently, and is not affected by it', async () => {
  const { send, waitForValues } = await createOutput()
  const first = await acquireLog()
  const idle = await acquireLog({ jobName: first.jobName })
  await idle.write(await send(['zombie']))
  const last = await acquireLog({ jobName: first.jobName })
  await last.write(await send(['a']))

  await expect(first.commit('zombie', await send(['zombie']))).rejects.toMatchObject(fenced)
  await expect(idle.commit('zombie')).rejects.toMatchObject(fenced)
  for (const { log } of [first, idle]) {
    await expect(log.recover()).rejects.toMatchObject(fenced)
    await log.close()
  }
  await last.commit('one')
  expect(await waitForValues(1)).toEqual(['a'])
})

test('an owner does not take the job back from a successor that has committed and closed', async () => {
  const first = await acquireLog()
  await first.commit('one')
  const second = await acquireLog({ jobName: first.jobName })
  await second.commit('two')
  await second.write(await (await createOutput()).send(['open']))
  await second.log.close()
  await expect(first.log.recover()).rejects.toMatchObject(fenced)
})

test('a transaction that the broker timed out is lost, and the owner recovers', async () => {
  const { topic, send, waitForValues } = await createOutput()
  const owner = await acquireLog({ transactionTimeout: 2000 })
  await waitFor(() => owner.commit('one').then(() => true))
  await owner.write(await send(['late']))
  await produce(topic, ['behind it'])
  await waitForValues(1)
  await expect(owner.commit('two')).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED' })
  expect(await owner.log.recover()).toBe('one')
  await owner.commit('two', await send(['a']))
  expect(await waitForValues(2)).toEqual(['behind it', 'a'])
})

test('closing aborts the open transaction, so that consumers are unblocked', async () => {
  const { topic, send, waitForValues } = await createOutput()
  const owner = await acquireLog({ transactionTimeout: 600_000 })
  await owner.write(await send(['open']))
  await produce(topic, ['behind it'])
  owner.crash()
  await owner.log.close()
  expect(await waitForValues(1)).toEqual(['behind it'])
})

test("tasks keep their own markers, found behind others' commits and open transactions", async () => {
  const jobName = createUniqueName('job')
  const [stuck, quiet, busy] = await Promise.all(['0', '1', '2'].map((unit) => acquireLog({ jobName, unit })))
  stuck!.log.commit('open', new Promise(() => {})).catch(() => {})
  await stuck!.write(await (await createOutput()).send(['after the marker']))
  await quiet!.commit('quiet')
  for (const n of range(200)) await busy!.commit(`busy ${n}`)
  expect(await readCommitted(getMarkerTopic(jobName))).toEqual([])

  const recoverMarker = async (unit?: string) => (await acquireLog({ jobName, unit })).marker
  expect([await recoverMarker('1'), await recoverMarker('2'), await recoverMarker()]).toEqual([
    'quiet',
    'busy 199',
    undefined,
  ])
  expect(await recoverMarker('0')).toBeUndefined()
})

test("a timeout over the broker's limit is refused", async () => {
  await expect(acquireLog({ transactionTimeout: 36e6 })).rejects.toMatchObject(
    createErrorMatcher('INVALID_OPTION', 'transaction.max.timeout.ms'),
  )
})
