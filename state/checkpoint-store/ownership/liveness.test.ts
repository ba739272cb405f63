import { spawnSync } from 'node:child_process'
import { expect, test } from '@jest/globals'
import { openStorage } from '../../storage/memory.ts'
import { CheckpointFixture, keep, silentLog } from '../test-support/fixture.ts'
import { createHeartbeat, hasStopped } from './heartbeat.ts'
import { findRunningOwner } from './liveness.ts'

const OWNER = { hasLog: true, heartbeatIntervalMs: 0 }
const startFreshElsewhere = (fixture: CheckpointFixture, options = {}) =>
  fixture.start({ ...OWNER, storage: openStorage({}), startFresh: true, ...options })

test('an owner is known to have stopped only if it said so, or if its process id can be checked', () => {
  const { pid } = spawnSync(process.execPath, ['--version'])
  const own = createHeartbeat(0)
  const heartbeats = [
    { ...own, isFinal: true },
    { ...own, pid },
    { ...own, pid, host: 'other' },
    { ...own, pid, pidNamespace: 'other' },
    own,
    undefined,
  ]
  expect(heartbeats.map(hasStopped)).toEqual([true, true, false, false, false, false])
})

test.concurrent('a fresh start is refused by the next commit of an idle owner, which goes on', async () => {
  const fixture = new CheckpointFixture()
  const owner = await fixture.start(OWNER)
  const log = { ...silentLog, info: () => void owner.commit() }
  await expect(startFreshElsewhere(fixture, { log })).rejects.toMatchObject({ code: 'ALREADY_RUNNING' })
  await expect(owner.commit()).resolves.toBeDefined()
})

test.concurrent('an owner whose commits are overdue is found by its keep-alive file', async () => {
  const fixture = new CheckpointFixture()
  const owner = fixture.createStore({ heartbeatIntervalMs: 1 })
  await owner.claim(keep)
  const location = { storage: fixture.storage, location: 'memory', commitLog: undefined }
  expect(await findRunningOwner(location, undefined, () => {})).toContain(`pid ${process.pid}`)
  await owner.close()
})

test.concurrent('a fresh start goes ahead once an owner has missed its commit', async () => {
  const fixture = new CheckpointFixture()
  const owner = await fixture.start(OWNER)
  expect((await startFreshElsewhere(fixture)).claim.isRestored).toBe(false)
  await expect(owner.commit()).rejects.toMatchObject({ code: 'FENCED' })
})

test('a startFresh that was left set does not turn a file that the owner has just deleted into a loss', async () => {
  const fixture = new CheckpointFixture()
  const owner = await fixture.start(OWNER)
  await owner.step()
  const supersededMarkers = [fixture.logs.marker]
  await owner.step()
  const log = { ...fixture.logs.open(), peek: async () => supersededMarkers.pop() ?? fixture.logs.marker }
  const successor = fixture.createStore({ ...OWNER, startFresh: true, commitLog: { kind: 'log', log } })
  const { origin } = await successor.validateClaim(keep, { runTrial: async () => {} })
  expect(origin).toMatchObject({ checkpointId: 3, previous: expect.anything() })
})
