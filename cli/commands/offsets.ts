import type { Command } from 'commander'
import type { ResetOptions } from '../../runner/offsets/reset.ts'
import type { SkipOptions } from '../../runner/offsets/skip.ts'
import { createCheckpointFlags, JOB_ARGUMENT_HELP, type CheckpointFlags } from '../checkpoint-flags.ts'
import {
  createEditFlag,
  createEditFlags,
  EDIT_HELP,
  printEditResult,
  toEditOptions,
  type EditFlags,
} from '../edit-flags.ts'
import { addCommand, createFlag } from '../flags.ts'
import { withKafkaOption } from '../kafka-flags.ts'
import { formatTable, print, printJson } from '../output.ts'

export function addOffsetCommands(program: Command): void {
  const parent = program.command('offsets').description("List, skip and reset the offsets of a job's Kafka sources")
  addCommand<CheckpointFlags & { source?: string }>(parent, {
    syntax: 'list [job]',
    aliases: ['ls'],
    summary: 'Print the checkpointed offset of each partition, which is the next to be read',
    details: JOB_ARGUMENT_HELP,
    flags: createCheckpointFlags(
      createEditFlag('--source <id>', 'only this source'),
      createFlag('--state <backend>', 'not needed').hideHelp(),
    ),
    examples: ['offsets list water-alerts', 'offsets list job.ts --brokers localhost:9092 --json'],
    async action([job], flags) {
      const { listOffsets } = await import('../../runner/offsets/kafka-sources.ts')
      const offsets = await listOffsets({ ...withKafkaOption(flags), job: job ?? flags.job }, flags.source)
      if (flags.json) return printJson(offsets)
      if (offsets.length === 0)
        return console.error('The checkpoint holds no Kafka offsets. millrace inspect shows other sources')
      const rows = offsets.map(({ source, topic, partition, offset, skipped }) => [
        source,
        topic,
        partition,
        offset,
        skipped.join(', '),
      ])
      await print(formatTable([['Source', 'Topic', 'Partition', 'Offset', 'To skip'], ...rows]))
    },
  })
  addCommand<EditFlags & SkipOptions>(parent, {
    syntax: 'skip [job] <topic:partition:offset>',
    summary: 'Pass over one record, and no other',
    details: EDIT_HELP,
    flags: createEditFlags(createEditFlag('--source <id>', 'only in this source, if several read the partition')),
    examples: ['offsets skip water-alerts readings:3:1234 --brokers localhost:9092'],
    async action(args, flags) {
      const { skipRecord } = await import('../../runner/offsets/skip.ts')
      const result = await skipRecord(args.at(-1)!, toEditOptions(flags, args.at(-2)))
      const { topic, partition, offset, wasInFlight } = result
      const detail = wasInFlight ? ', which it has read and not yet processed' : ' when it reaches it'
      await printEditResult(result, `The job skips ${topic}:${partition}:${offset}${detail}\n`, flags)
    },
  })
  addCommand<EditFlags & ResetOptions>(parent, {
    syntax: 'reset [job]',
    summary: 'Move a source to other offsets, and keep all state',
    details: EDIT_HELP,
    flags: createEditFlags(
      createEditFlag('--source <id>', 'the source; not needed if the job has one Kafka source'),
      createEditFlag('--to-earliest', 'the oldest record of each partition'),
      createEditFlag('--to-latest', 'the end of each partition'),
      createEditFlag('--to-timestamp <time>', 'the first record from then: ISO 8601 or epoch milliseconds'),
      createEditFlag('--to-offset <position...>', 'TOPIC:PARTITION:OFFSET, or one OFFSET for all partitions'),
      createEditFlag('--to-group <group>', "a consumer group's committed offsets"),
    ),
    examples: [
      'offsets reset water-alerts --source readings --to-timestamp 2026-01-31T12:00:00Z --dry-run',
      'offsets reset job.ts --source readings --to-offset readings:0:100 readings:1:250',
    ],
    async action([job], flags) {
      const { resetOffsets } = await import('../../runner/offsets/reset.ts')
      const result = await resetOffsets(toEditOptions(flags, job))
      const rows = result.partitions.map(({ topic, partition, previousOffset = '(new)', offset }) => [
        topic,
        partition,
        previousOffset,
        offset,
      ])
      await printEditResult(result, formatTable([['Topic', 'Partition', 'From', 'To'], ...rows]), flags)
      if (result.mayBeLate)
        console.error('Watermarks are kept, so windows and joins treat the records that are read again as late')
    },
  })
}
