import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { sum } from '../harness/statistics.ts'
import { Trial } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'

const BURST_COUNT = 20
const RECORDS_PER_BURST = 1000

/** Each burst of additions gets its own checkpoint, so rewriting a whole collection would affect both measurements. */
export async function measureCollections(bench: Bench): Promise<Measurement[]> {
  return [...(await addInBursts(bench, 0)), ...(await addInBursts(bench, bench.scaleCount(100_000)))]
}

export async function measureCheckpointHistory(bench: Bench): Promise<Measurement[]> {
  const input = await bench.createEmptyInput(createDataset(0))
  return Trial.run(bench, { system: 'millrace-heap', spec: { job: 'checkpoints' }, input }, async (trial) => {
    const measurements: Measurement[] = []
    for (const count of [100, Math.max(200, bench.scaleCount(10_000))]) {
      const description = `1,000 keys after ${formatNumber(count)} checkpoints`
      await runUntilCheckpoint(trial, count)
      measurements.push({
        measure: `Storage, ${description}`,
        value: sum([...listCheckpointFiles(trial).values()]) / 1e3,
        unit: 'kB',
      })
      const value = await runUntilCheckpoint(trial, count + 1)
      measurements.push({ measure: `Start, restore, checkpoint and exit, ${description}`, value, unit: 'ms' })
    }
    return measurements
  })
}

async function addInBursts(bench: Bench, size: number): Promise<Measurement[]> {
  const input = await bench.createEmptyInput(createDataset(0, { keys: 10 }))
  return Trial.run(bench, { system: 'millrace-heap', spec: { job: 'collections', size }, input }, async (trial) => {
    const files = new Map<string, number>()
    const addBursts = async (): Promise<{ cpu: number; bytes: number }> => {
      for (let burst = 0; burst < BURST_COUNT; burst++) {
        await bench.append(input, RECORDS_PER_BURST)
        await trial.waitForCommit()
        for (const [path, bytes] of listCheckpointFiles(trial)) files.set(path, bytes)
      }
      await trial.drain()
      return { cpu: trial.cpuSeconds, bytes: sum([...files.values()]) }
    }
    await trial.start()
    const [warm, end] = [await addBursts(), await addBursts()]
    const records = BURST_COUNT * RECORDS_PER_BURST
    const description = `per addition to a list and a map that start with ${formatNumber(size)} elements`
    return [
      { measure: `CPU ${description}`, value: ((end.cpu - warm.cpu) * 1e6) / records, unit: 'µs' },
      { measure: `Checkpoint bytes ${description}`, value: (end.bytes - warm.bytes) / records, unit: 'B' },
    ]
  })
}

/** Runs the bounded job until it has taken `count` checkpoints in total. Returns the duration in milliseconds. */
export async function runUntilCheckpoint(trial: Trial, count: number, flags: string[] = []): Promise<number> {
  trial.settings.size = count
  await trial.start({ flags: ['--checkpoint-interval', '1ms', '--checkpoint-min-pause', '0', ...flags] })
  while (trial.process.pid !== undefined) await sleep(5)
  if (!trial.process.log.includes(`"round":${count}}`)) throw trial.createError(`did not reach checkpoint ${count}`)
  return Date.now() - trial.startedAt
}

/** Returns file sizes by path. A running job may delete a file between the listing and the `stat`. */
function listCheckpointFiles(trial: Trial): Map<string, number> {
  const directory = join(trial.settings.directory, 'checkpoints')
  const sizes = new Map<string, number>()
  for (const path of readdirSync(directory, { recursive: true, encoding: 'utf8' })) {
    const stats = statSync(join(directory, path), { throwIfNoEntry: false })
    if (stats?.isFile()) sizes.set(path, stats.size)
  }
  return sizes
}
