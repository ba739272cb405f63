import type { Option } from 'commander'
import { guardAgainstExit } from '../runner/exit-guard.ts'
import type { RunOptions } from '../runner/run-options.ts'
import { stopOnSignals } from '../runner/signals.ts'
import { createFlag, createNumberFlag } from './flags.ts'
import { createKafkaFlags, withKafkaOption, type KafkaFlags } from './kafka-flags.ts'

export type RunFlags = RunOptions & KafkaFlags

/** The flags of the commands that run a job. */
export function createRunFlags(): Record<string, Option[]> {
  return {
    Scale: [
      createNumberFlag('-p, --parallelism <n>', 'subtasks, from 1 to 128; default 1'),
      createNumberFlag('--threads <n>', 'most threads to run them on; default one per core'),
      createFlag('--cluster', 'share the subtasks with other processes that run this job'),
      createFlag('--session-timeout <duration>', 'before a silent member is replaced; default 10s'),
    ],
    State: [
      createFlag('--state <backend>', 'heap (the default), rocksdb:DIR, redis://HOST:PORT or module:FILE'),
      createNumberFlag('--cache-megabytes <n>', 'memory in front of Redis or RocksDB; default 128, or 64 on RocksDB'),
      createFlag('--from-savepoint <path>', 'start from this savepoint, unless the job already has'),
      createFlag('--allow-dropped-state', 'discard state that the job no longer declares; accept replaced topics'),
      createFlag('--start-fresh', 'start with no state if the checkpoints are gone and no copy runs'),
    ],
    Checkpoints: [
      createFlag(
        '--checkpoints <path>',
        'a directory, kafka, s3://…, module:FILE or memory; default .millrace/checkpoints',
      ),
      createFlag('--checkpoint-interval <duration>', 'default 1s'),
      createFlag('--checkpoint-min-pause <duration>', 'from the end of one to the next; default 10ms'),
      createFlag('--checkpoint-timeout <duration>', 'for a barrier to pass all operators; default 1m'),
      createFlag('--checkpoint-compression <codec>', 'none (the default) or zstd'),
      createNumberFlag('--retained-checkpoints <n>', 'how many to keep; default 1'),
      createFlag('--stop-timeout <duration>', 'how long the last one may make no progress; default 5s'),
    ],
    Monitoring: [
      createFlag('--ui <[host:]port>', 'serve the dashboard, metrics and probes; a port alone is on loopback'),
      createFlag('--ui-hosts <name,…>', 'host names that it answers to, besides localhost and IP addresses'),
      createFlag('--metrics <[host:]port>', 'serve only /metrics, /healthz and /readyz, as on 0.0.0.0:9464'),
      createFlag('--log-level <level>', 'debug, info (the default), warn, error or silent'),
      createFlag('--log-format <format>', 'text (the default on a terminal) or json'),
    ],
    Kafka: createKafkaFlags(),
  }
}

/** Runs a job until its input ends or the process gets a stop signal. */
export function runWithFlags(job: string, flags: RunFlags): Promise<void> {
  return withStopSignal(async (signal) => {
    const { run } = await import('../runner/run.ts')
    await run(job, { ...withKafkaOption(flags), signal })
  })
}

/** The handlers are installed before `runJob` loads anything, so that a signal during start-up also stops the job cleanly. */
export async function withStopSignal(runJob: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const { signal } = stopOnSignals({ ownsProcess: true })
  using _guard = guardAgainstExit(signal, { ownsProcess: true })
  await runJob(signal)
}
