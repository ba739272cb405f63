import { Option } from 'commander'
import type { EditOptions, EditResult } from '../runner/editing/checkpoint-edit.ts'
import { createCheckpointFlags } from './checkpoint-flags.ts'
import { createFlag } from './flags.ts'
import { withKafkaOption, type KafkaFlags } from './kafka-flags.ts'
import { print, printJson, type OutputOptions } from './output.ts'

/** The flags of the commands that edit a stopped job. */
export type EditFlags = EditOptions & KafkaFlags & OutputOptions

export const EDIT_HELP =
  "The job must be stopped, and the edit is one checkpoint. [job] is the job's name or file, and may be left out if " +
  'the checkpoints are of one job'

export function createEditFlags(...commandFlags: Option[]): Record<string, Option[]> {
  const [options, kafkaOptions] = Object.values(
    createCheckpointFlags(
      ...commandFlags,
      createFlag('--dry-run', 'show the effect, and change nothing'),
      createEditFlag('--force', "ignore a process on this machine that has the job's process id"),
      createFlag('--checkpoint-compression <codec>', 'none (the default) or zstd'),
      // Accepted so that the flags of run can be reused. The job's next start updates the backend from the checkpoint.
      createFlag('--state <backend>', 'not needed').hideHelp(),
    ),
  )
  return { Options: options!.filter(({ long }) => long !== '--checkpoint-id'), Kafka: kafkaOptions! }
}

/** Creates a flag that no environment variable sets, since it selects what is edited. */
export function createEditFlag(syntax: string, description: string): Option {
  return new Option(syntax, description)
}

export function toEditOptions<Flags extends EditFlags>(flags: Flags, job = flags.job): Flags {
  return { ...withKafkaOption(flags), job, onProgress: (message: string) => console.error(message) }
}

/** Prints `result` as JSON, or else `text` followed by whether it was committed. */
export async function printEditResult(
  result: EditResult<object>,
  text: string,
  { json }: OutputOptions,
): Promise<void> {
  if (json) return printJson(result)
  const { job, dryRun, checkpointId } = result
  await print(text)
  if (checkpointId !== undefined) console.error(`Committed as checkpoint ${checkpointId} of '${job}'`)
  else console.error(dryRun ? 'This was a dry run. Nothing was changed' : 'Nothing was changed')
}
