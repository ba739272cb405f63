import { afterAll, expect, test } from '@jest/globals'
import { startS3 } from '../services/index.ts'
import { stopAll as stopServers, type Stoppable } from '../services/server-process.ts'
import { startFaultProxy, waitFor } from '../support/index.ts'
import { ClusterFixture, stopAll, waitForAssignment } from './test-support/fixture.ts'

const servers: Stoppable[] = []
afterAll(() => stopServers(servers))

test('a member that must join a rebalance while S3 is down waits, and then takes the subtasks over', async () => {
  const [fixture, s3] = await Promise.all([ClusterFixture.create(), startS3()])
  servers.push(s3)
  const proxy = await startFaultProxy(Number(new URL(s3.connection.endpoint).port))
  servers.push(proxy)
  const checkpoints = `s3://${s3.bucket}/jobs?endpoint=http://${proxy.address}`
  const [survivor, killedMember] = [1, 2].map(() => fixture.member({ checkpoints, parallelism: 2 }, s3.env))
  await waitForAssignment([survivor, killedMember], 1)
  await fixture.send(1)
  await fixture.expectEachOnce()

  proxy.refuse()
  await killedMember.kill()
  await fixture.send(1)
  await waitFor(() => survivor.exitCode !== undefined || survivor.stderr.includes('Waiting for checkpoint storage'))
  expect(survivor.exitCode).toBeUndefined()
  proxy.heal()
  await waitForAssignment([survivor], 2)
  await fixture.expectEachOnce()
  await stopAll(survivor)
})
