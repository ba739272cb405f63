import type { Command } from 'commander'
import prettyBytes from 'pretty-bytes'
import type { SavepointOptions } from '../../runner/tools/savepoint.ts'
import { createCheckpointFlags, JOB_ARGUMENT_HELP, type CheckpointFlags } from '../checkpoint-flags.ts'
import { addCommand, createFlag } from '../flags.ts'
import { withKafkaOption } from '../kafka-flags.ts'
import { print, printJson } from '../output.ts'

export function addSavepointCommand(program: Command): void {
  addCommand<CheckpointFlags & SavepointOptions>(program, {
    syntax: 'savepoint [job] [target]',
    summary: "Copy a job's newest checkpoint to a directory of its own, and print its path",
    details: `The job may be running or stopped. ${JOB_ARGUMENT_HELP}`,
    flags: createCheckpointFlags(
      createFlag('--to <path>', 'the same as [target]: a new directory or s3://…; default .millrace/savepoints/JOB-ID'),
      createFlag('--checkpoint-compression <codec>', 'none (the default) or zstd'),
    ),
    examples: ['savepoint', 'savepoint job.ts savepoints/before-upgrade --brokers localhost:9092'],
    async action(args, flags) {
      const { createSavepoint } = await import('../../runner/tools/savepoint.ts')
      const savepoint = await createSavepoint(args, withKafkaOption(flags))
      if (flags.json) return printJson(savepoint)
      await print(`${savepoint.path}\n`)
      console.error(
        `Saved checkpoint ${savepoint.checkpointId} of '${savepoint.job}' (${prettyBytes(savepoint.bytes)}). ` +
          'To start from it, pass its path to millrace run --from-savepoint',
      )
    },
  })
}
