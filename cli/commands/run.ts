import type { Command } from 'commander'
import { addCommand } from '../flags.ts'
import { createParamFlag } from '../param-flag.ts'
import { createRunFlags, runWithFlags, type RunFlags } from '../run-flags.ts'

export function addRunCommand(program: Command): void {
  addCommand<RunFlags>(program, {
    syntax: 'run <job>',
    summary: 'Run a job, resuming from its last checkpoint',
    details:
      '<job> is a TypeScript or JavaScript module whose default export is made by defineJob. The command ends after ' +
      'a last checkpoint, when the input ends or on SIGINT or SIGTERM',
    flags: {
      Job: [createParamFlag('a value that the job reads from env.params; may be repeated')],
      ...createRunFlags(),
    },
    examples: [
      'run job.ts',
      'run job.ts --brokers localhost:9092 --parallelism 4 --state redis://localhost --ui 8080',
      'run job.ts --from-savepoint savepoints/before-upgrade',
    ],
    action: ([job], flags) => runWithFlags(job!, flags),
  })
}
