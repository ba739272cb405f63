import { join } from 'node:path'
import type { Settings } from '../jobs/settings.ts'
import { installNodePeers, getJavaCommand, PEERS_DIRECTORY } from './peers.ts'

interface System {
  state: Settings['state']
  /** `flags` are for `millrace run`, and `checkout` is the directory of the Millrace build to run. */
  command(settings: Settings, flags: string[], checkout?: string): Promise<string[]>
}

const ROOT = join(import.meta.dirname, '../..')

export const SYSTEMS = {
  'millrace-heap': { state: 'heap', command: getMillraceCommand },
  'millrace-redis': { state: 'redis', command: getMillraceCommand },
  'millrace-rocksdb': { state: 'rocksdb', command: getMillraceCommand },
  'millrace-embedded': {
    state: 'heap',
    command: async () => [process.execPath, join(ROOT, 'bench/jobs/embedded-host.ts')],
  },
  'flink-heap': { state: 'heap', command: createJvmLauncher('flink') },
  'flink-rocksdb': { state: 'rocksdb', command: createJvmLauncher('flink') },
  'kafka-streams-memory': { state: 'heap', command: createJvmLauncher('streams') },
  'kafka-streams-rocksdb': { state: 'rocksdb', command: createJvmLauncher('streams') },
  'kafkats-flow': { state: 'heap', command: createNodeLauncher('flow.mjs') },
  'kafkajs-ioredis': { state: 'redis', command: createNodeLauncher('loop.mjs') },
} satisfies Record<string, System>

export type SystemName = keyof typeof SYSTEMS

export function isMillrace(system: string): boolean {
  return system.startsWith('millrace')
}

export function isJvm(system: string): boolean {
  return system.startsWith('flink') || system.startsWith('kafka-streams')
}

async function getMillraceCommand(
  { job, state, brokers, redis, directory, cluster }: Settings,
  flags: string[],
  checkout = ROOT,
): Promise<string[]> {
  const backend = { heap: 'heap', redis, rocksdb: `rocksdb:${join(directory, 'state')}` }[state]
  const run = [process.execPath, join(checkout, 'dist/cli/main.js'), 'run', join(checkout, `bench/jobs/${job}.ts`)]
  if (cluster) run.push('--cluster')
  return [...run, '--brokers', brokers, '--state', backend, '--checkpoints', join(directory, 'checkpoints'), ...flags]
}

function createJvmLauncher(module: 'flink' | 'streams'): System['command'] {
  return ({ job, state, directory }) => {
    // A JVM uses all the heap that it is given, so the job that compares memory use gets a small heap.
    const heap = job === 'alerts' && state === 'heap' ? ['-Xmx512m', '-Xmn256m'] : ['-Xms3g', '-Xmx3g', '-Xmn1500m']
    // Flink SQL's joins keep all their input in state.
    if (job === 'nexmark' && state === 'heap') heap.splice(0, 2, '-Xms8g', '-Xmx8g')
    // A fixed set of compiler threads lets the harness detect the end of warm-up.
    return getJavaCommand(job === 'nexmark' ? 'flink-sql' : module, [
      ...heap,
      '-XX:-UseDynamicNumberOfCompilerThreads',
      `-Djava.io.tmpdir=${directory}`,
    ])
  }
}

function createNodeLauncher(script: string): System['command'] {
  return async () => {
    await installNodePeers()
    return [process.execPath, join(PEERS_DIRECTORY, 'node', script)]
  }
}
