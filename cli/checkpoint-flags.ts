import type { Option } from 'commander'
import type { CommittedSource } from '../runner/committed.ts'
import { createFlag, createJsonFlag, createNumberFlag } from './flags.ts'
import { createKafkaFlags, type KafkaFlags } from './kafka-flags.ts'
import { createParamFlag } from './param-flag.ts'
import type { OutputOptions } from './output.ts'

/** The flags of the commands that read a job's newest checkpoint. */
export type CheckpointFlags = CommittedSource & KafkaFlags & OutputOptions

export const JOB_ARGUMENT_HELP =
  "[job] is the job's name or file, or a savepoint. It may be left out if the checkpoints are of one job"

export function createCheckpointFlags(...commandFlags: Option[]): Record<string, Option[]> {
  return {
    Options: [
      ...commandFlags,
      createFlag('--job <job>', 'the same as [job]'),
      createFlag('--checkpoints <path>', 'as given to run; default .millrace/checkpoints'),
      createNumberFlag('--checkpoint-id <id>', 'a retained checkpoint in place of the newest'),
      createParamFlag(),
      createJsonFlag(),
    ],
    'Kafka, for checkpoints in it, or a job that writes to it and is running or has crashed': createKafkaFlags(),
  }
}
