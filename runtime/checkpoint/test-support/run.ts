import { defineJob, type Environment } from 'millrace'
import type { CheckpointFixture } from '../../../state/checkpoint-store/test-support/fixture.ts'
import { startLiveRun, type LiveRunOptions } from '../../test-support/live-run.ts'

/** Runs a job to completion on this thread, from the checkpoints of `fixture`. */
export async function run(fixture: CheckpointFixture, build: (env: Environment) => unknown, options?: LiveRunOptions) {
  const { runner, done } = startLiveRun(fixture, defineJob('job', build), options)
  await done
  return runner
}
