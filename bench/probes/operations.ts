import { createWriteStream } from 'node:fs'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { runCommand } from '../../it-tests/services/command.ts'
import type { Bench } from '../harness/bench.ts'
import { createDataset } from '../harness/dataset.ts'
import { Trial } from '../harness/trial.ts'
import { formatNumber, type Measurement } from '../report/results.ts'
import { measureSideBySide } from './side-by-side.ts'

const ROOT = join(import.meta.dirname, '../..')
const IMPORTED_KEY_COUNT = 5_000_000
const LINES_PER_CHUNK = 10_000
/** Makes a process end its output with its peak resident memory, in kibibytes. */
const REPORT_PEAK_MEMORY = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))'

export function measureEmbeddedThroughput(bench: Bench): Promise<Measurement[]> {
  return measureSideBySide(bench, {
    'Alerts under `millrace run`': { job: 'alerts' },
    'Alerts under `start`': { job: 'alerts', system: 'millrace-embedded' },
  })
}

/** Bootstraps the alert job's state before its first run, and checks the number of keys and one value. */
export async function measureStateImport(bench: Bench): Promise<Measurement[]> {
  const keyCount = bench.scaleCount(IMPORTED_KEY_COUNT)
  const input = await bench.createEmptyInput(createDataset(0))
  return Trial.run(bench, { system: 'millrace-heap', spec: { job: 'alerts' }, input }, async ({ settings }) => {
    const path = join(settings.directory, 'state.jsonl')
    await pipeline(generateLines(keyCount), createWriteStream(path))
    const runMillrace = async (...args: string[]): Promise<{ output: unknown; peakRssBytes: number }> => {
      const command = ['--import', REPORT_PEAK_MEMORY, join(ROOT, 'dist/cli/main.js'), ...args]
      const flags = ['--checkpoints', join(settings.directory, 'checkpoints'), '--json']
      const variable = `BENCH_SETTINGS=${JSON.stringify(settings)}`
      const lines = (await runCommand('env', [variable, process.execPath, ...command, ...flags])).trim().split('\n')
      return { peakRssBytes: Number(lines.pop()) * 1024, output: JSON.parse(lines.join('\n')) }
    }
    const startedAt = performance.now()
    const { peakRssBytes } = await runMillrace('state', 'import', join(ROOT, 'bench/jobs/alerts.ts'), 'detect', path)
    const seconds = (performance.now() - startedAt) / 1000

    const { sizes } = (await runMillrace('inspect')).output as { sizes: { keyedRows: number } }
    const [last] = (await runMillrace('state', 'get', `sensor-${keyCount}`)).output as [{ state: { count: number } }]
    if (sizes.keyedRows !== keyCount || last.state.count !== keyCount)
      throw new Error(
        `Expected ${keyCount} keys, but found ${sizes.keyedRows}, the last with count ${last.state.count}`,
      )
    const description = `\`state import\` of ${formatNumber(keyCount)} keys`
    return [
      { measure: `Time of ${description}`, value: seconds, unit: 's' },
      { measure: `Peak memory of ${description}`, value: peakRssBytes / 1e6, unit: 'MB' },
    ]
  })
}

function* generateLines(keyCount: number): Generator<string> {
  for (let first = 1; first <= keyCount; first += LINES_PER_CHUNK) {
    const formatLine = (_: unknown, index: number): string =>
      `{"key":"sensor-${first + index}","state":{"count":${first + index}}}\n`
    yield Array.from({ length: Math.min(LINES_PER_CHUNK, keyCount - first + 1) }, formatLine).join('')
  }
}
