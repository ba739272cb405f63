import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import pg from 'pg'
import { startPostgres, type PostgresServer } from '../../it-tests/services/index.ts'
import type { Bench, Input } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { computeMedian } from '../harness/statistics.ts'
import type { SystemName } from '../harness/systems.ts'
import { Trial } from '../harness/trial.ts'
import type { Measurement } from '../report/results.ts'

const POLL_INTERVAL_MS = 50
const COMMIT_TIMEOUT_MS = 90_000
/** A rate excludes this fraction of the rows, which cover start-up and warm-up. */
const WARM_UP_FRACTION = 0.3
/** Reads no page, unlike `count(*)`, whose scans would compete with the inserts. */
const TABLE_SIZE_QUERY = "SELECT pg_relation_size('readings')::float8 AS bytes"
const FINGERPRINT_QUERY =
  'SELECT count(*)::int AS count, sum(hashtext(id || ts || vc)::bigint)::text AS hash FROM readings'

/** Kafka to a table with no index, exactly once. The server, the broker and the job share the machine. */
export async function measurePostgresSink(bench: Bench): Promise<Measurement[]> {
  const input = await bench.loadInput(createDataset(10_000_000))
  const server = await startPostgres({
    settings: { max_prepared_transactions: 100, max_wal_size: '8GB', autovacuum: 'off' },
  })
  const client = new pg.Client({ connectionString: server.url })
  try {
    await client.connect()
    await client.query('CREATE TABLE readings (id text, ts bigint, vc int)')
    const fingerprints = new Set<string>()
    const measureJob = async (measure: string, system: SystemName, parallelism: number): Promise<Measurement> => {
      const rates: number[] = []
      while (rates.length < bench.options.runs) {
        rates.push(await measureInsertRate(bench, { system, parallelism, input, url: server.url }, client))
        fingerprints.add(JSON.stringify((await client.query(FINGERPRINT_QUERY)).rows))
      }
      if (fingerprints.size > 1) throw new Error(`The runs stored different rows: ${[...fingerprints].join(' and ')}`)
      return { measure: `${measure}, parallelism ${parallelism}`, value: computeMedian(rates), unit: 'rows/s' }
    }
    const measurements = [await measureJob('`postgresSink`', 'millrace-heap', bench.options.parallelism ?? 1)]
    for (const parallelism of bench.options.peerParallelism)
      measurements.push(await measureJob("Flink's exactly-once JDBC sink", 'flink-heap', parallelism))
    return [...measurements, await measureCopyRate(server, client)]
  } finally {
    await client.end()
    await server.stop()
  }
}

/** Follows the growth of the table, which is proportional to its rows, until all of them are committed. */
async function measureInsertRate(
  bench: Bench,
  { system, parallelism, input, url }: { system: SystemName; parallelism: number; input: Input; url: string },
  client: pg.Client,
): Promise<number> {
  await client.query('TRUNCATE readings; CHECKPOINT')
  const rowCount = input.dataset.records
  return Trial.run(bench, { system, input, spec: { job: 'postgres', postgres: url } }, async (trial) => {
    await trial.start({ parallelism })
    const samples = [{ time: performance.now(), bytes: 0 }]
    for (let committedCount = 0; committedCount < rowCount; await sleep(POLL_INTERVAL_MS)) {
      const { bytes } = (await client.query<{ bytes: number }>(TABLE_SIZE_QUERY)).rows[0]!
      const last = samples.at(-1)!
      const idleMs = performance.now() - last.time
      if (trial.process.pid === undefined || idleMs > COMMIT_TIMEOUT_MS) throw trial.createError('stopped inserting')
      if (bytes > last.bytes) samples.push({ time: performance.now(), bytes })
      else if (bytes > 0 && idleMs > 2000) committedCount = (await client.query(FINGERPRINT_QUERY)).rows[0].count
      if (committedCount > rowCount) throw trial.createError(`inserted ${committedCount} rows for ${rowCount} records`)
    }
    const last = samples.at(-1)!
    const first = samples.find(({ bytes }) => bytes >= WARM_UP_FRACTION * last.bytes)!
    if (first === last) throw new Error('The input is too short to give a rate. Raise --scale.')
    return (rowCount * (1 - first.bytes / last.bytes) * 1000) / (last.time - first.time)
  })
}

/** The server loads the same rows from a file of its own, which no client can exceed with one connection. */
async function measureCopyRate(server: PostgresServer, client: pg.Client): Promise<Measurement> {
  const path = client.escapeLiteral(join(server.directory, 'readings.tsv'))
  await client.query(`COPY readings TO ${path}`)
  await client.query('TRUNCATE readings; CHECKPOINT')
  const startedAt = performance.now()
  const { rowCount } = await client.query(`COPY readings FROM ${path}`)
  return { measure: '`COPY` from a file', value: (rowCount! * 1000) / (performance.now() - startedAt), unit: 'rows/s' }
}
