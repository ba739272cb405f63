import { Option, type Command } from 'commander'
import type { AlertJobOptions } from '../../runner/alerts/config.ts'
import type { OpenAlertOptions } from '../../runner/alerts/open-alerts.ts'
import { createInputFlags } from '../alert-flags.ts'
import { createCheckpointFlags, JOB_ARGUMENT_HELP, type CheckpointFlags } from '../checkpoint-flags.ts'
import { addCommand, createFlag, createNumberFlag } from '../flags.ts'
import { withKafkaOption } from '../kafka-flags.ts'
import { ListPrinter } from '../output.ts'
import { createRunFlags, withStopSignal, type RunFlags } from '../run-flags.ts'

export function addAlertsCommands(program: Command): void {
  const inputFlags = [
    ...createInputFlags(),
    createFlag(
      '--advance-when-idle <duration>',
      'after this much silence of the whole input, event time follows the clock',
    ),
    createFlag('--idle-timeout <duration>', 'before a silent partition stops holding event time; default 5s'),
    createFlag('--start-from <time>', 'for a new job: earliest (the default), latest, a time, or 2h for two hours ago'),
    createFlag('--dead-letter-topic <topic>', 'for records that cannot be read; default millrace-JOB-dead-letters'),
  ]
  const jobFlags = [
    createFlag('--rules <topic|file>', "a topic, or a .json file with rules by id; default the topic 'rules'"),
    createFlag(
      '--output <destination>',
      "a topic, a URL, or - for standard output; may be repeated; default the topic 'alerts'",
    ).argParser(addOutputs),
    createFlag('--output-format <name>', 'of an output topic: json (the default), avro, protobuf or json-schema'),
    createFlag('--job <name>', "the name of the job's checkpoints and transactions; default the output topic's"),
  ]
  const alertFlagNames = [...inputFlags, ...jobFlags].map((option) => option.attributeName())
  const alerts = addCommand<AlertJobOptions & RunFlags>(program, {
    syntax: 'alerts',
    summary: 'Evaluate the rules of a topic on the records of another, and write alerts exactly once',
    details:
      'It creates the rules, output and dead-letter topics if they are missing, and resumes from its last checkpoint',
    flags: { Input: inputFlags, 'Rules and output': jobFlags, ...createRunFlags() },
    examples: [
      'alerts --input readings --rules rules --output alerts --timestamp ts --brokers localhost:9092',
      'alerts --input readings --format avro --advance-when-idle 30s --state redis://localhost --ui 8080',
      'alerts --input readings.jsonl --rules rules.json --timestamp ts',
    ],
    action: (_, flags) =>
      withStopSignal(async (signal) => {
        const { runAlertJob } = await import('../../runner/alerts/run-alert-job.ts')
        const runFlags = Object.fromEntries(Object.entries(flags).filter(([name]) => !alertFlagNames.includes(name)))
        await runAlertJob(flags, withKafkaOption(runFlags), signal)
      }),
  })
  addListCommand(alerts)
}

function addListCommand(parent: Command): void {
  addCommand<CheckpointFlags & Omit<OpenAlertOptions, 'output'> & Pick<AlertJobOptions, 'output'>>(parent, {
    syntax: 'list [job]',
    aliases: ['ls'],
    summary: 'Print the alerts that have fired and are not resolved',
    details: `They are read from the job's newest checkpoint. ${JOB_ARGUMENT_HELP}`,
    flags: createCheckpointFlags(
      createFlag('--rule <id>', 'only the alerts of this rule'),
      createNumberFlag('--limit <n>', 'at most this many'),
      // It has no variable, since that of the job may name another kind of destination.
      new Option('--output <topic>', 'read this JSON output topic, in place of the checkpoint').argParser(addOutputs),
    ),
    examples: ['alerts list --brokers localhost:9092', 'alerts list --output alerts --rule high-water --json'],
    async action([job], flags) {
      const { listOpenAlerts } = await import('../../runner/alerts/open-alerts.ts')
      const { createAlertRow } = await import('../alert-output.ts')
      const printer = new ListPrinter(flags, createAlertRow)
      await listOpenAlerts(
        { ...withKafkaOption(flags), job: job ?? flags.job, output: flags.output?.at(-1) },
        (openAlerts) => printer.add(openAlerts),
      )
      await printer.end('No alert is open')
    },
  })
}

/** A variable cannot be repeated, so a value may hold several destinations, separated by spaces. */
function addOutputs(text: string, outputs: string[] = []): string[] {
  return [...outputs, ...text.trim().split(/\s+/)]
}
