import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { AvroSerializer } from '@confluentinc/schemaregistry/dist/serde/avro.js'
import { SerdeType, SubjectNameStrategyType } from '@confluentinc/schemaregistry/dist/serde/serde.js'
import { afterAll, expect, test } from '@jest/globals'
import { protobuf } from 'millrace/schema-registry'
import { bindToTopic } from '../../connectors/schema-registry/test-support/codecs.ts'
import {
  createTopic,
  getKafkaBrokers,
  killJobs,
  produce,
  readCommitted,
  getSchemaRegistryUrl,
  startFaultProxy,
  startJob,
  createUniqueName,
  waitFor,
} from '../support/index.ts'
import { avroRecord, registryClient } from './registry-client.ts'

const JOB = fileURLToPath(new URL('jobs/avro-to-protobuf.ts', import.meta.url))
const checkpoints = mkdtempSync(join(tmpdir(), 'millrace-registry-'))

afterAll(async () => {
  await killJobs()
  rmSync(checkpoints, { recursive: true })
})

test('a job reads Avro and writes Protobuf through outages, and dead-letters only an unknown id', async () => {
  const [READINGS, TOTALS, DEAD] = await Promise.all([createTopic(), createTopic(), createTopic()])
  const client = registryClient()
  const schema = JSON.stringify(avroRecord('Reading', { id: 'string', level: 'long' }))
  await client.register(`${READINGS}-value`, { schema })
  const settings = { useLatestVersion: true, subjectNameStrategyType: SubjectNameStrategyType.TOPIC }
  const reading = await new AvroSerializer(client, SerdeType.VALUE, settings).serialize(READINGS, {
    id: 'ws1',
    level: 2 ** 52 - 1,
  })
  await produce(READINGS, [reading, Buffer.from('007fffffff01', 'hex'), reading, reading])

  const url = new URL(getSchemaRegistryUrl())
  const proxy = await startFaultProxy(Number(url.port))
  url.port = String(proxy.port)
  proxy.refuse()
  const env = { JOB: createUniqueName('job'), READINGS, TOTALS, DEAD, SCHEMA_REGISTRY_URL: url.href }
  const job = startJob(JOB, { brokers: getKafkaBrokers(), parallelism: 2, checkpoints }, { env })
  try {
    await waitFor(() => /Waiting for .* Cannot look up schema/.test(job.stderr))
    proxy.heal()
    proxy.intercept((chunk) => (chunk.includes('POST /') ? 'cut' : 'pass'))
    await waitFor(() => /Waiting for .* Cannot register the schema/.test(job.stderr))
    proxy.heal()
    expect({ exitCode: await job.exited, log: job.stderr }).toMatchObject({ exitCode: 0 })
  } finally {
    await proxy.stop()
  }

  const written = await readCommitted(TOTALS, { encoding: 'hex' })
  const totals = bindToTopic(protobuf({ longs: 'bigint' }), TOTALS)
  const decode = ({ value, headers }) =>
    totals.decode(Buffer.from(value, 'hex'), { __value_schema_id: Buffer.from(headers.__value_schema_id, 'hex') })
  const expected = [1n, 2n, 3n].map((count) => ({ id: 'ws1', level: count * (2n ** 52n - 1n) }))
  expect(await Promise.all(written.map(decode))).toEqual(expected)
  expect(await readCommitted(DEAD)).toMatchObject([
    { headers: { 'millrace-reason': 'the registry has no schema 2147483647' } },
  ])
})
