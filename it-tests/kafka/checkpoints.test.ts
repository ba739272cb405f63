import { writeFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { expect, test } from '@jest/globals'
import { ClusterFixture, expectExit, SENSORS, stopAll, waitForAssignment } from '../cluster/test-support/fixture.ts'
import { CliProcess, getKafkaBrokers } from '../support/index.ts'

const IN_KAFKA = { checkpoints: 'kafka' }

async function runTool(args, env?) {
  const tool = new CliProcess([...args, '--brokers', getKafkaBrokers()], { env })
  await expectExit(tool, 0)
  return tool.stdout
}

test('a job with checkpoints in Kafka survives kills as one process and as a cluster, and the tools read them', async () => {
  const fixture = await ClusterFixture.create()
  const first = fixture.single(IN_KAFKA)
  await fixture.send(3)
  await fixture.expectEachOnce()
  await fixture.send(3)
  await first.kill()

  const members = [0, 1].map(() => fixture.member({ ...IN_KAFKA, parallelism: 2 }))
  await waitForAssignment(members, 1)
  await fixture.send(3)
  await members[0].kill()
  await fixture.send(3)
  await fixture.expectEachOnce()

  const savepoint = fixture.path('savepoint')
  await runTool(['savepoint', fixture.name, savepoint, '--checkpoints', 'kafka'])
  await stopAll(members[1])
  const storageModule = fixture.path('storage.mjs')
  const entryUrl = pathToFileURL('dist/connectors/kafka/index.js').href
  writeFileSync(storageModule, `import { kafkaStorage } from '${entryUrl}'\nexport default kafkaStorage()\n`)
  const [byFile, fromSavepoint] = await Promise.all([
    runTool(
      ['state', 'get', 'it-tests/cluster/jobs/counts.ts', 's1', '--json', '--checkpoints', `module:${storageModule}`],
      {
        JOB: fixture.name,
      },
    ),
    runTool(['state', 'list', savepoint, '--json', '--checkpoints', 'kafka']),
  ])
  expect(JSON.parse(byFile)).toMatchObject([{ key: 's1', state: { count: 12 } }])
  expect(JSON.parse(fromSavepoint).map(({ state }) => state.count)).toEqual(Array(SENSORS).fill(12))
})
